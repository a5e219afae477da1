"""What a command prints about the fit to the rows of `--box-from` and `--target`."""

from polyverify.cli.terminal import Lines, first_lines
from polyverify.measurements import MeasuredFit
from polyverify.reports.wording import accuracy_rows, error_rows, rows_text

_MOST_ERRORS = 24


def fit_lines(fit: MeasuredFit) -> Lines:
    """Each model's accuracy or errors on the rows."""
    yield "fit", f"measured, not proved, on {rows_text(fit)}"
    if classes := fit.classes:
        yield from (("", "{}, {}: accuracy {}".format(*row)) for row in accuracy_rows(classes))
        if len(classes.accuracy) > 1:
            yield "", f"the models pick different classes on {classes.changed:,} of these rows"
    errors = [("", "{}, {}: RMSE {}, largest error {}, R² {}".format(*row)) for row in error_rows(fit)]
    yield from first_lines(errors, len(errors), _MOST_ERRORS)
