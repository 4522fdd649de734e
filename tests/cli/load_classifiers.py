"""Prints the logits that transformers computes for a text with each saved classifier.

usage: python load_classifiers.py TEXT FOLDER...
"""

import json
import sys

import transformers

text, *folders = sys.argv[1:]
outputs = []
for folder in folders:
    architecture = transformers.AutoConfig.from_pretrained(folder).architectures[0]
    model, loading = getattr(transformers, architecture).from_pretrained(folder, output_loading_info=True)
    # A published token classifier may carry a pooler that it does not use.
    unexpected = [key for key in loading["unexpected_keys"] if ".pooler." not in key]
    assert not loading["missing_keys"] and not unexpected, loading
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json")
    ids = tokenizer(text, return_tensors="pt")["input_ids"]
    outputs.append(model.eval()(input_ids=ids).logits.flatten().tolist())
print(json.dumps(outputs))
