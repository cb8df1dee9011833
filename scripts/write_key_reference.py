"""Rewrites the reference of keys in docs/config.md: `python -m scripts.write_key_reference`."""

from pathlib import Path

from bert_jax.cli.keys import GROUPS, default_text

PAGE = Path(__file__).parents[1] / "docs/config.md"
START = "<!-- From bert_jax/cli/keys.py, by `python -m scripts.write_key_reference`. -->\n"
END = "<!-- End of the generated part. -->\n"


def reference() -> str:
    lines = []
    for title, group in GROUPS.items():
        lines += ["", f"### {title}", "", "| Key | Meaning | Default |", "|---|---|---|"]
        for name, key in group.items():
            link = f" See [details]({key.see})." if key.see else ""
            lines.append(f"| `{name}` | {key.meaning}{link} | {default_text(name)} |")
    return "\n".join(lines) + "\n\n"


def updated_page() -> str:
    before, rest = PAGE.read_text(encoding="utf-8").split(START)
    _, after = rest.split(END)
    return before + START + reference() + END + after


if __name__ == "__main__":
    PAGE.write_text(updated_page(), encoding="utf-8")
