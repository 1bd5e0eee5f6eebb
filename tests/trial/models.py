"""Twenty everyday Pydantic models."""

import datetime
import decimal
import enum
import uuid
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Person(BaseModel):
    name: str
    age: int


class Defaults(BaseModel):
    title: str
    done: bool = False
    note: str | None = None


class Rating(BaseModel):
    stars: int = Field(ge=1, le=5)
    confidence: float = Field(ge=0, le=1)


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Paint(BaseModel):
    colour: Colour
    finish: Literal["matt", "gloss"]


class Team(BaseModel):
    lead: Person
    members: list[Person] = Field(min_length=1, max_length=3)


class Tree(BaseModel):
    label: str
    children: list["Tree"] = []


class Link(BaseModel):
    value: int
    next: "Link | None"


class Sum(BaseModel):
    left: "Sum | Product | int"
    right: int


class Product(BaseModel):
    factors: list["Sum | int"]


class Point(BaseModel):
    position: tuple[float, float]
    tag: tuple[str, int, bool]


class Either(BaseModel):
    value: int | str | list[int]


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    good: bool


class Owner(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]


class Event(BaseModel):
    day: datetime.date
    start: datetime.datetime


class Shift(BaseModel):
    begins: datetime.time
    length: datetime.timedelta


class Invoice(BaseModel):
    total: decimal.Decimal
    tax: decimal.Decimal = Field(max_digits=5, decimal_places=2)


class Account(BaseModel):
    id: uuid.UUID
    code: str = Field(pattern=r"^[A-Z]{2}-\d{3}$")


class Post(BaseModel):
    headline: str = Field(min_length=3, max_length=20)


class Scores(BaseModel):
    by_name: dict[str, int]
    extra: dict[str, Any]


class Tags(BaseModel):
    tags: set[str]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")
    price: float = Field(gt=0)
    pack: int = Field(multiple_of=6)


EVERYDAY = [
    Person, Defaults, Rating, Paint, Team, Tree, Link, Sum, Product, Point,
    Either, Owner, Event, Shift, Invoice, Account, Post, Scores, Tags, Strict,
]  # fmt: skip
