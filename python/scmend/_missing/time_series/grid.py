"""Parse time labels, and map them to indices on a regular grid."""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scmend._missing.columns import check_column_exists, is_numeric
from scmend._utils.errors import Argument, Message, Parameter
from scmend._utils.types import FloatArray, IntArray
from scmend._utils.validation import format_names

_SECONDS_PER_DAY = 86_400
#: Rounded times may deviate from the grid by this fraction of a step.
_STEP_TOLERANCE = 0.02
_MAX_GRID_POINTS_PER_LABEL = 10
_TIME_NAME_PATTERN = re.compile(
    r"(?i)(date_?time|timestamp|time|date)([\W_].*)?|minute|hour|day|week|month|year|(?-i:t)"
)
_DATE_PATTERN = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?"
_CLOCK_TIME_PATTERN = r"\d\d?:\d\d(:\d\d)?"
#: A prefix, a number and a suffix, as in 12, m12, t_0.5 and 30min.
_NUMBERED_LABEL_PATTERN = re.compile(r"(\D*?)((?:^-)?\d+(?:\.\d+)?)(\D*)")


class TimeGrid(NamedTuple):
    """Evenly spaced time points, of which the labels may cover a subset in any order."""

    #: The grid index of each label.
    indices: IntArray
    #: 1 unless the labels are timestamps or durations whose step divides a day.
    steps_per_day: int = 1

    @property
    def size(self) -> int:
        """The number of grid points."""
        return int(self.indices.max()) + 1

    def reindex(self, array: NDArray[Any], axis: int = 0) -> NDArray[Any]:
        """Put the time ``axis`` of ``array`` in grid order, with NaN or False at absent times."""
        shape = list(array.shape)
        shape[axis] = self.size
        result = np.full(shape, False if array.dtype == bool else np.nan, array.dtype)
        result.swapaxes(0, axis)[self.indices] = array.swapaxes(0, axis)
        return result


def find_time_column(frame: pd.DataFrame, time: Hashable | None) -> Hashable | None:
    """Return the name of the time column, or ``None`` if the index holds the times.

    Without ``time``, the order of precedence is a datetime index, a column of dates, a complete
    column with a name such as "time", and any other index.
    """
    if time is not None:
        check_column_exists(time, frame.columns, "time")
        if isinstance(frame[time], pd.DataFrame):
            msg = Message(t"{Argument('time', time)} matches several columns. Rename the others.")
            raise ValueError(msg)
        return time
    if frame.index.dtype.kind in "mM" or isinstance(frame.index, pd.PeriodIndex):
        return None
    candidates = [name for name, column in frame.items() if _is_date_column(column)] or [
        name
        for name, column in frame.items()
        if _TIME_NAME_PATTERN.fullmatch(str(name)) and not column.hasnans
    ]
    if len(candidates) > 1:
        msg = Message(
            t"Any of {format_names(candidates)} could be the time column. Select one with "
            t"{Parameter('time')}."
        )
        raise ValueError(msg)
    return candidates[0] if candidates else None


def _is_date_column(column: pd.Series) -> bool:
    if column.dtype.kind in "mM":
        return True
    sample = column.head(20).dropna()
    if is_numeric(column) or sample.empty:
        return False
    return bool(sample.astype(str).str.fullmatch(_DATE_PATTERN).all())


def create_time_grid(labels: pd.Index, subject: str) -> TimeGrid:
    """Return the grid of ``labels``, or raise ``ValueError`` with a message about ``subject``."""
    if labels.nlevels > 1 or labels.isna().any() or len(labels) < 2:
        msg = Message(t"{subject} must have at least 2 times, with one non-missing label for each.")
        raise ValueError(msg)
    times = _parse_times(labels, subject)
    if times.has_duplicates:
        msg = Message(
            t"{subject} has {labels[times.duplicated()].tolist()[0]!r} twice. Put each series in "
            t"a separate column, and add a time zone to local times."
        )
        raise ValueError(msg)
    coordinates, is_in_seconds = _to_coordinates(times)
    order = np.argsort(coordinates)
    intervals = np.diff(coordinates[order])
    relative_intervals = intervals / np.quantile(intervals, 0.25, method="lower")
    step_counts = np.round(relative_intervals)
    is_irregular = (np.abs(relative_intervals - step_counts) > _STEP_TOLERANCE) | (step_counts == 0)
    if is_irregular.any():
        index = is_irregular.argmax()
        start, stop = labels[order[index : index + 2]].tolist()
        msg = Message(
            t"{subject} is irregular: from {start!r} to {stop!r} is "
            t"{relative_intervals[index]:.3g} steps. Resample it to a regular grid."
        )
        raise ValueError(msg)
    n_steps = step_counts.sum()
    if n_steps > _MAX_GRID_POINTS_PER_LABEL * len(labels):
        msg = Message(
            t"{subject} is too sparse: its {len(labels):,} times span {n_steps:,.0f} steps, and "
            t"the limit is {_MAX_GRID_POINTS_PER_LABEL} steps per time. Fill each segment "
            t"separately."
        )
        raise ValueError(msg)
    indices = np.zeros(len(labels), int)
    indices[order[1:]] = step_counts.cumsum()
    steps_per_day = _SECONDS_PER_DAY * n_steps / intervals.sum() if is_in_seconds else 1
    if steps_per_day > 1 and abs(steps_per_day - round(steps_per_day)) < _STEP_TOLERANCE:
        return TimeGrid(indices, round(steps_per_day))
    return TimeGrid(indices)


def _parse_times(labels: pd.Index, subject: str) -> pd.Index:
    """Return ``labels`` as numbers, timestamps or durations."""
    if isinstance(labels, pd.PeriodIndex):
        return labels.to_timestamp()
    if labels.dtype.kind in "mM":
        return labels
    if labels.dtype.kind in "iuf":
        return _parse_numeric_dates(labels)
    text = labels.astype(str)
    matches = [match for label in text if (match := _NUMBERED_LABEL_PATTERN.fullmatch(label))]
    if len(matches) == len(text) and len({(match[1], match[3]) for match in matches}) == 1:
        return pd.Index([float(match[2]) for match in matches])
    if text.str.fullmatch(_CLOCK_TIME_PATTERN).all():
        return pd.to_timedelta([label + ":00" * (2 - label.count(":")) for label in text])
    times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if times.hasnans:
        msg = Message(
            t"{subject} has {text[times.isna()][0]!r}, which is not a valid time. Use numbers, "
            t"numbered names such as t1, or ISO dates such as 2024-01-31 13:30."
        )
        raise ValueError(msg)
    return times


def _parse_numeric_dates(numbers: pd.Index) -> pd.Index:
    """Parse numbers such as 202401 or 20240131 as dates, and return any others unchanged."""
    for date_format, year_unit in (("%Y%m", 100), ("%Y%m%d", 10_000)):
        is_in_range = (numbers > 1800 * year_unit) & (numbers < 2200 * year_unit)
        if (is_in_range & (numbers % 1 == 0)).all():
            text = numbers.astype(int).astype(str)
            dates = pd.to_datetime(text, format=date_format, errors="coerce")
            return numbers if dates.hasnans else dates
    return numbers


def _to_coordinates(times: pd.Index) -> tuple[FloatArray, bool]:
    """Return ``times`` in a unit that makes their steps even, and whether that unit is seconds."""
    if times.dtype.kind not in "mM":
        return times.to_numpy(np.float64), False
    if isinstance(times, pd.DatetimeIndex) and len(set(times.time)) == 1:
        # Calendar days and months vary in length, and business days skip the weekend.
        times = times.tz_localize(None)
        if times.day.nunique() == 1 or times.is_month_end.all():
            return (12 * times.year + times.month).to_numpy(np.float64), False
        if set(times.day_of_week) == set(range(5)):
            days = times.to_numpy("datetime64[D]")
            return np.busday_count(days.min(), days).astype(np.float64), False
    return (times - times.min()).total_seconds().to_numpy(), True
