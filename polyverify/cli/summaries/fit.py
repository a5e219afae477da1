"""What a command prints about the fit to the rows of `--box-from` and `--target`."""

from polyverify.cli.terminal import Lines
from polyverify.reports.wording import MODEL_ROLES, measured, rows_text
from polyverify.results import Result

_MOST_TARGETS = 12


def fit_lines(result: Result) -> Lines:
    """Each model's error on the rows, if the command was given targets."""
    if not (fit := result.fit):
        return
    yield "fit", f"measured, not proved, on {rows_text(vars(fit))}"
    if classes := fit.classes:
        for file, share in classes.accuracy.items():
            yield "", f"{classes.column}, {MODEL_ROLES[file]}: accuracy {100 * share:.1f}%"
        if len(classes.accuracy) > 1:
            yield "", f"the models pick different classes on {classes.changed:,} of these rows"
    targets = fit.targets
    for target in targets[:_MOST_TARGETS]:
        for file, errors in target.errors.items():
            rmse, largest, r2 = map(measured, (errors.rmse, errors.max_error, errors.r2))
            yield (
                "",
                f"{target.column}, {MODEL_ROLES[file]}: RMSE {rmse}, largest error {largest}, R² {r2}",
            )
    if len(targets) > _MOST_TARGETS:
        yield "", f"and {len(targets) - _MOST_TARGETS:,} more targets with --json"
