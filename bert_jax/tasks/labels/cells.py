"""What the label cells of a classifier's data say, decided once for all of its rows."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from bert_jax.errors import UserError
from bert_jax.readers.inputs import Input
from bert_jax.tasks.labels import gaps, lists
from bert_jax.tasks.labels.names import label_key, numerals

Row = tuple[str, ...]  # its label cells


class LabelCells:
    """`known` are keys of names that are labels for certain. A setting that is None is found from
    the cells, or refused."""

    def __init__(
        self,
        inputs: Sequence[Input],
        columns: str,
        known: Collection[str],
        multi_label: bool | None,
        no_label: str | None,
    ) -> None:
        self.counts = Counter(item.label or ("",) for item in inputs)
        self.places = {item.label or ("",): item.where for item in reversed(inputs)}
        # Only a row whose cells are all alike can be blank, or hold a mark.
        alike = [row for row in self.counts if len(set(row)) == 1]
        self._cells = Counter({row[0]: self.counts[row] for row in alike})
        self._where = {row[0]: self.places[row] for row in alike}
        self._known, self._marked = known, gaps.marked_cells(self._cells, no_label)

        self.flags, self._vectors = self._find_flags(columns)  # the label of each flag; by row
        if multi_label is None:
            multi_label = bool(self.flags) or lists.are_lists(self._filled(), known)
        self.multi_label = multi_label
        if not no_label:
            self._marked = set(found := self._find_marks())
            no_label = gaps.as_setting(found)
        self.no_label = no_label

    def labels(self) -> dict[Row, list[str]]:
        """Those of each labelled row, as the files spell them."""
        marked = self._marked if self.multi_label else self._marked | {""}
        rows = [row for row in self.counts if not marked.issuperset(row)]
        if self.flags:
            return {row: self._flagged(row) for row in rows}
        if not self.multi_label:
            return {row: list(row) for row in rows}
        whole = {*self._known, *lists.names_with_commas(self._cells)}
        return {row: self._listed(row, whole) for row in rows}

    def first_places(self, labels: Mapping[Row, list[str]]) -> dict[str, str]:
        """Where each of these labels stands first. A flag does in the first row, set or not."""
        places: dict[str, str] = {}
        for row, found in labels.items():
            for label in found if places else (*self.flags, *found):
                places.setdefault(label, self.places[row])
        return places

    def _filled(self) -> dict[str, str]:
        """The cells that are no gap, each with where it stands."""
        return {
            cell: where
            for cell, where in self._where.items()
            if cell and not (cell in self._marked or gaps.is_placeholder(cell))
        }

    def _find_flags(self, columns: str) -> tuple[Row, dict[Row, Sequence[str]]]:
        if len(next(iter(self.counts), ())) > 1:
            return tuple(columns.split(",")), {row: row for row in self.counts}
        cells = self._filled()
        if any(label_key(cell) in self._known for cell in cells):
            return (), {}
        vectors = lists.flag_vectors(cells)
        return numerals(len(next(iter(vectors.values()), ()))), {(x,): vectors[x] for x in vectors}

    def _find_marks(self) -> list[str]:
        if not (self.flags or self.multi_label):
            return gaps.unlabelled_classes(self._cells, self._where, self._known)
        unknown = [cell for cell in self._cells if label_key(cell) not in self._known]
        found = [cell for cell in unknown if not cell or gaps.is_placeholder(cell)]
        if strays := [cell for cell in gaps.stray_numbers(self._cells) if cell in unknown]:
            raise gaps.undecided(strays + found, self._where, "a label")
        # A file that writes out where no label applies does not mean that by a gap.
        writes_zeros = any(all(flags) and len(set(flags)) > 1 for flags in self._vectors.values())
        if found and self.multi_label and not (writes_zeros or "[]" in self._cells):
            raise gaps.undecided(found, self._where, "a row to which no label applies")
        return found

    def _flagged(self, row: Row) -> list[str]:
        where, vector = self.places[row], self._vectors.get(row)
        labels = lists.flagged(vector, self.flags, where) if vector else []
        if not self.multi_label and len(labels) != 1:
            raise UserError(
                f"{where}: {len(labels)} labels are flagged, and a text has one class here. "
                "Correct the row, or train with data.multi_label=true."
            )
        return labels

    def _listed(self, row: Row, whole: Collection[str]) -> list[str]:
        (cell,) = row
        if gaps.is_placeholder(cell) and label_key(cell) not in whole:
            return []
        labels = lists.split_labels(cell, whole)
        if lists.are_scores(labels, whole):
            raise UserError(
                f"{self.places[row]}: '{cell:.80}' lists scores, not labels. Give every row a 0 or "
                "1 for each label, or use `regress` with a column for each."
            )
        return labels
