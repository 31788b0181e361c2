"""Quix Streams predicting and learning with River's Hoeffding tree, which it keeps in memory."""

import sys

from quixstreams import Application
from river.tree import HoeffdingTreeClassifier

servers, topic, output, count = sys.argv[1:]
model = HoeffdingTreeClassifier()


def predict_and_learn(event):
    identity, label = event.pop("id"), event.pop("label")
    probabilities = model.predict_proba_one(event)
    model.learn_one(event, label)
    best = max(probabilities, key=probabilities.get, default=None)
    return {"id": identity, "label": best, "probabilities": probabilities}


app = Application(servers, consumer_group=output, auto_offset_reset="earliest", loglevel="ERROR")
app.dataframe(app.topic(topic)).apply(predict_and_learn).to_topic(app.topic(output))
app.run(count=int(count), collect=False)
