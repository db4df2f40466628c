"""The replication of Eaton, Ko and Tang (2021), *FairnessNLP*."""
