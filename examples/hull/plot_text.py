"""
The hull of some texts
======================

Which training sentences is a new one made of, and which new ones are about something else?
The texts here are the summaries of scikit-learn's own functions and classes, so that nothing
is downloaded. :ref:`networks` shows the same pipeline with a language model.
"""

import inspect

import matplotlib.pyplot as plt
import pandas as pd
from sklearn import cluster, datasets, decomposition, ensemble, linear_model, metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split

from skhull import (
    ConvexHullProjector,
    FarthestSamplesDisplay,
    HullDistanceClassifier,
    HullDistanceDisplay,
    Pipeline,
    SupportDisplay,
)


def summaries(*modules):
    """Give the first paragraph of each docstring, and the name of its module."""
    topics = {}
    for module in modules:
        for name in module.__all__:
            if callable(member := getattr(module, name)):
                paragraph = inspect.getdoc(member).split("\n\n")[0]
                topics[" ".join(paragraph.split())] = module.__name__.removeprefix("sklearn.")
    return list(topics), list(topics.values())


texts, topics = summaries(cluster, decomposition, ensemble, linear_model, metrics)
train, test, train_topics, test_topics = train_test_split(texts, topics, random_state=0)
novel, novel_topics = summaries(datasets)

# %%
# Pieces of words, unlike whole ones, leave no text without a known term. Such a text would be
# the :ref:`zero vector <zero_vector>`, which is nearer to the hull than most real texts are.

words = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4))
pipe = Pipeline([words, ConvexHullProjector()]).fit(train)

ax = HullDistanceDisplay.from_estimator(pipe, test, name="Models and metrics").ax_
HullDistanceDisplay.from_estimator(pipe, novel, name="Data sets, a new topic", ax=ax)
plt.show()

# %%
# The farthest texts are those whose wording is least like that of the training texts.

FarthestSamplesDisplay.from_estimator(pipe, test + novel, test_topics + novel_topics)
plt.show()

# %%
# A new text is matched by a mixture, in which each training text explains some of its words.

query = ["Compute the precision of a sparse logistic regression classifier."]
SupportDisplay.from_estimator(pipe, query, X_train=train, y_train=train_topics, n_terms=5)
plt.show()

# %%
# A classifier matches the text within each topic, and takes the topic that comes nearest.

classifier = Pipeline([words, HullDistanceClassifier()]).fit(train, train_topics)
SupportDisplay.from_estimator(classifier, query, X_train=train, n_terms=3)
plt.show()

# %%
# Supports as a table, for many queries at once.

table = pipe.project(test[:3]).supports(2, topic=train_topics, text=train)
print(*(f"Query {number}: {text}" for number, text in enumerate(test[:3])), sep="\n")
pd.DataFrame(table).round(2)
