import re
from pathlib import Path


def test_the_snippets_run(capsys):
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", readme, re.DOTALL):
        exec(snippet, names)
    assert names["result"].converged.all()
    reason = names["audit"].rows.loc[400, "reason"]
    assert f"# {reason}\n" in readme
    assert reason in capsys.readouterr().out
