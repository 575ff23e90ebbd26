import re
from pathlib import Path


def test_the_snippets_run(capsys):
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", readme, re.DOTALL):
        exec(snippet, names)
    assert names["result"].converged.all()
    printed = capsys.readouterr().out
    promised = re.findall(r"print\((?:detector\.)?audit.*  # (.*?)(?:, \.\.\.)?\n", readme)
    assert len(promised) == 4
    assert all(each in printed for each in promised)
