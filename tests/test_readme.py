import re
from pathlib import Path


def test_the_snippet_runs(capsys):
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
    assert names["result"].converged.all()
    assert capsys.readouterr().out
