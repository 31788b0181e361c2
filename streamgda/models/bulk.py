from streamgda.models import running


def learn(learnt, table, steps):
    return False


def predict(learnt, batch, with_probabilities):
    o = running.run(
        learnt, batch.checked(), running.only_predict(len(batch.table)), None, with_probabilities
    )
    return o.probabilities if with_probabilities else o.best
