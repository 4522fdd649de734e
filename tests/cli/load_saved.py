"""Prints the mean vector that transformers, and peft if an adapter is given, compute for a text.

usage: python load_saved.py TEXT MODEL [ADAPTER]
"""

import json
import sys
import warnings

from peft import PeftModel
from transformers import AutoModel, AutoTokenizer

text, folder, *adapters = sys.argv[1:]
model = AutoModel.from_pretrained(folder)
for adapter in adapters:
    # peft only warns of a key that it cannot place.
    warnings.filterwarnings("error", ".*adapter keys.*")
    model = PeftModel.from_pretrained(model, adapter)
ids = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")["input_ids"]
print(json.dumps(model.eval()(input_ids=ids).last_hidden_state[0].mean(0).tolist()))
