"""What a command does with its result: it saves the bundle, prints the summary, and exits as the verdict says."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from polyverify.cli.options import AsJson, Force, Title
from polyverify.cli.summaries import result_lines
from polyverify.cli.terminal import Line, finish
from polyverify.data.formats import table_file
from polyverify.errors import InputError
from polyverify.results import Result
from polyverify.storage import require_free_file, require_free_folder


@dataclass(frozen=True)
class Delivery:
    """The options that say where a result goes, and in which form it is printed."""

    output: Annotated[Path | None, typer.Option("--output", "-o", help="The folder for the bundle.")] = None
    title: Title = None
    force: Force = False
    as_json: AsJson = False

    def reserve(self, *arguments: object) -> None:
        """Refuse an unusable folder before the work, and one that holds a path among the command's `arguments`."""
        if self.output is None:
            return
        for path in arguments:
            if isinstance(path, Path) and path.resolve().is_relative_to(self.output.resolve()):
                raise InputError(
                    f"Writing {self.output} would replace the input {path}; choose another folder."
                )
        require_free_folder(self.output, self.force)

    def reserve_beside(self, file: Path, *inputs: Path | None) -> None:
        """Refuse an unusable name for a further file, which must be no input and not lie in the bundle's folder."""
        if any(read and table_file(read)[0].resolve() == file.resolve() for read in inputs):
            raise InputError(f"Writing {file} would replace the input of that name; choose another name.")
        if self.output and file.resolve().is_relative_to(self.output.resolve()):
            raise InputError(
                f"{file} lies in the folder for the bundle; choose another place for one of them."
            )
        require_free_file(file, self.force)

    def save(self, result: Result) -> list[Line]:
        """Write the bundle if a folder was given, and return the line that says so."""
        if self.output is None:
            return []
        result.save(self.output, self.force, title=self.title)
        recheck = f"polyverify check {shlex.quote(str(self.output))}"
        return [("bundle", f"{self.output}: open report.html; recheck with `{recheck}`")]

    def finish(self, result: Result) -> NoReturn:
        """Save the result, print it, and exit with the status of its verdict."""
        saved = self.save(result)
        finish(result.to_json(), [*result_lines(result), *saved], self.as_json)
