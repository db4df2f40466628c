"""The directories of the bundled stance judge and sexism detector.

Each is a small adapter for a model on the Hugging Face Hub. README.md in this directory describes them.
"""

from pathlib import Path

JUDGE_ADAPTER = Path(__file__).with_name("judge")
DETECTOR_ADAPTER = Path(__file__).with_name("detector")
