"""`seqport train`"""

from pathlib import Path
from typing import Any

from seqport.cli import flags
from seqport.cli.command import command, option
from seqport.cli.console import show
from seqport.options import Recipe


@command("train", example="seqport train --source train.en --target train.zh -o model")
@option("--source", type=flags.PATH, required=True, metavar="FILE", help="One sentence a line.")
@option("--target", type=flags.PATH, required=True, metavar="FILE", help="Their translations.")
@option("-o", "--output", type=flags.PATH, required=True, metavar="FOLDER", help="A new folder.")
@option("--source-lang", metavar="L", help="The source's language code.")
@option("--target-lang", metavar="L", help="The target's language code.")
@flags.derived_from(Recipe, "Recipe")
def run(source: Path, target: Path, output: Path, **values: Any) -> None:
    """Train a small reference Transformer on parallel text."""
    from seqport.model.train import train

    recipe = Recipe(**flags.given(values, Recipe))
    train(source, target, output, recipe, values["source_lang"], values["target_lang"])
    show(f"wrote {output}")
