"""How routes take millimetres."""

from typing import Annotated

from pydantic import Field

from ...navigation.coordinates import MAX_COORDINATE_MM

Number = Annotated[float, Field(ge=-MAX_COORDINATE_MM, le=MAX_COORDINATE_MM)]
Position = tuple[Number, Number, Number]
_Row = tuple[Number, Number, Number, Number]
Matrix = tuple[_Row, _Row, _Row, _Row]
