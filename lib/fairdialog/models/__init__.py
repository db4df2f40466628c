"""Chatbots, classifiers and the stance judge: how they are loaded, run and finetuned."""
