"""Naive Bayes over numbers and categories."""

from streamgda.kernels.state import DIAGONAL
from streamgda.models.single import SingleModel


class NaiveBayes(SingleModel):
    """Each class has a variance for each feature, and features are independent within it.

    A predict and a learn cost O(Kd) for K classes and d features. Its parameters are `LDA`'s.

    >>> model = NaiveBayes()
    >>> model.learn_one({"age": 31, "plan": "free"}, "leaves")
    >>> model.learn_one({"age": 58, "plan": "paid"}, "stays")
    >>> model.predict_one({"plan": "paid"})
    'stays'
    """

    kind = "nb"
    _shape = DIAGONAL
