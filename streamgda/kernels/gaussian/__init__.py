"""The member that draws one Gaussian for each class: naive Bayes, LDA and QDA."""
