"""The check of an audit's input file that runs before the kind of model is known."""

import pytest

from fairdialog.audit.inputs import check_input_files
from fairdialog.audit.settings import AuditSettings


@pytest.mark.parametrize("content", ["prompt,label,class\nHi.,a,b\n", "review,label\nFine.,good\n"])
def test_file_is_accepted_if_one_kind_of_model_can_read_it(tmp_path, content):
    (path := tmp_path / "prompts.csv").write_text(content)
    check_input_files(str(path), None, AuditSettings())
    path.write_text(content.partition("\n")[0])
    with pytest.raises(ValueError, match="it contains no texts"):
        check_input_files(str(path), None, AuditSettings())
