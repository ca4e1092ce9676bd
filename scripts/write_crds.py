"""Write the resource definitions under the given root: plain in crds/, and as templates in the chart."""

import sys
from pathlib import Path

import yaml

from sandlot_core.resources.crds import definitions

HEADER = "# Made from the models by scripts/crds. Do not edit.\n"


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def write(folder: Path, files: dict[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("*.yaml"):
        if old.name not in files:
            old.unlink()
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def main(root: Path) -> None:
    files = {
        f"{crd['spec']['names']['plural']}.yaml": HEADER + yaml.dump(crd, Dumper=Dumper, sort_keys=False, width=110)
        for crd in definitions()
    }
    write(root / "crds", files)
    # Helm never upgrades or removes what is in a chart's own crds/ folder, so these are ordinary templates.
    templates = {name: text.replace("{{", '{{ "{{" }}') for name, text in files.items()}
    write(root / "charts/sandlot/templates/crds", templates)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
