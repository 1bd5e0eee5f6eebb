"""Short texts, each with the record that it holds. A model wrote and labelled them, before any was run."""

from __future__ import annotations

from typing import Any, NamedTuple

TEXT, WHOLE, NUMBER, FLAG = ({"type": name} for name in ("string", "integer", "number", "boolean"))


class Text(NamedTuple):
    """`values` follow the order of the kind's fields. None is an optional field that the text does not give."""

    text: str
    values: tuple[Any, ...]
    undeclared: tuple[str, Any] | None = None
    """One more fact in the text, for which the schema has no field."""


class Kind(NamedTuple):
    """A kind of record. The name of an optional field ends in `?`."""

    noun: str
    fields: dict[str, Any]
    texts: tuple[Text, ...]


def _kind(noun: str, fields: dict[str, Any], *texts: tuple[Any, ...]) -> Kind:
    return Kind(noun, fields, tuple(Text(*each) for each in texts))


KINDS = (
    _kind(
        "film",
        {"title": TEXT, "year?": WHOLE, "genre?": TEXT, "minutes?": WHOLE},
        ("Harbour Lights is a 2011 drama that runs for 104 minutes. It was shot in Norway.",
         ("Harbour Lights", 2011, "drama", 104), ("country", "Norway")),
        ("At 88 minutes, the comedy Paper Moons was the shortest release of 1997.",
         ("Paper Moons", 1997, "comedy", 88)),
        ("The western Dry Creek came out in 1962.", ("Dry Creek", 1962, "western", None)),
    ),
    _kind(
        "product",
        {"name": TEXT, "price": NUMBER, "color?": TEXT, "stock?": WHOLE, "brand?": TEXT},
        ("The Trailmate by Norvik comes in green and costs 49.5 dollars. We have 12 in stock. It is made of nylon.",
         ("Trailmate", 49.5, "green", 12, "Norvik"), ("material", "nylon")),
        ("Only 3 left: the red AeroCup, 15 dollars. Its warranty lasts 24 months.",
         ("AeroCup", 15, "red", 3, None), ("warranty_months", 24)),
        ("Lumeo sells the GlowBar for 22.99 dollars, in white.", ("GlowBar", 22.99, "white", None, "Lumeo")),
    ),
    _kind(
        "flight",
        {"number": TEXT, "origin": TEXT, "destination": TEXT, "gate?": TEXT, "delay_minutes?": WHOLE},
        ("Flight QX412 from Lisbon to Dublin boards at gate B7 in terminal 2, and is 35 minutes late.",
         ("QX412", "Lisbon", "Dublin", "B7", 35), ("terminal", 2)),
        ("Passengers for Oslo: flight ZK88 leaves Vienna from gate C21.", ("ZK88", "Vienna", "Oslo", "C21", None)),
        ("A 90 minute delay has hit flight WT7, which flies from Lima to Quito.", ("WT7", "Lima", "Quito", None, 90)),
    ),
    _kind(
        "recipe",
        {"dish": TEXT, "servings?": WHOLE, "minutes?": WHOLE, "cuisine?": TEXT, "vegetarian?": FLAG},
        ("Minestrone is a vegetarian Italian dish. It takes 45 minutes, serves 6 and has 210 calories.",
         ("Minestrone", 6, 45, "Italian", True), ("calories", 210)),
        ("Goulash, a Hungarian classic, is not vegetarian. Allow 150 minutes for 4 servings.",
         ("Goulash", 4, 150, "Hungarian", False)),
        ("Gazpacho is Spanish and vegetarian, and is ready in 15 minutes.", ("Gazpacho", None, 15, "Spanish", True)),
    ),
    _kind(
        "car",
        {"make": TEXT, "model": TEXT, "year?": WHOLE, "mileage?": WHOLE, "color?": TEXT},
        ("For sale: a blue 2016 Honda Civic with 72000 miles and 4 doors.",
         ("Honda", "Civic", 2016, 72000, "blue"), ("doors", 4)),
        ("This Ford Focus has done 41000 miles since 2019. It runs on diesel.",
         ("Ford", "Focus", 2019, 41000, None), ("fuel", "diesel")),
        ("A silver Toyota Yaris, built in 2008, is parked outside.", ("Toyota", "Yaris", 2008, None, "silver")),
    ),
    _kind(
        "ticket",
        {"id": WHOLE, "status?": {"enum": ["open", "closed"]}, "priority?": {"enum": ["low", "medium", "high"]},
         "component?": TEXT},
        ("Ticket 4821 is open, with high priority, in the billing component. It has 7 comments.",
         (4821, "open", "high", "billing"), ("comments", 7)),
        ("The low priority ticket 77, filed against the search component, is now closed.",
         (77, "closed", "low", "search")),
        ("Ticket 310 is still open. Its priority is medium.", (310, "open", "medium", None)),
    ),
    _kind(
        "training run",
        {"optimizer": TEXT, "learning_rate?": {**NUMBER, "minimum": 1e-6, "maximum": 0.1}, "epochs?": WHOLE,
         "batch_size?": WHOLE},
        ("We trained with AdamW for 3 epochs at a learning rate of 2e-6, with a batch size of 32 and seed 11.",
         ("AdamW", 2e-6, 3, 32), ("seed", 11)),
        ("Batch size 128, learning rate 0.05, SGD, 90 epochs.", ("SGD", 0.05, 90, 128)),
        ("Adafactor ran for 10 epochs with its learning rate fixed at 3e-4.", ("Adafactor", 3e-4, 10, None)),
    ),
    _kind(
        "weather report",
        {"city": TEXT, "temperature?": NUMBER, "humidity?": WHOLE, "condition?": TEXT, "wind_speed?": NUMBER},
        ("Bergen is rainy at 9 degrees, with 93 percent humidity, wind at 24 km/h and a pressure of 998 hPa.",
         ("Bergen", 9, 93, "rainy", 24), ("pressure", 998)),
        ("It is sunny in Seville: 34.5 degrees, and the humidity is 18 percent.", ("Seville", 34.5, 18, "sunny", None)),
        ("Wind of 40 km/h is blowing through cloudy Tallinn, where it is -3 degrees.",
         ("Tallinn", -3, None, "cloudy", 40)),
    ),
    _kind(
        "apartment",
        {"city": TEXT, "rent": NUMBER, "bedrooms?": WHOLE, "floor?": WHOLE, "furnished?": FLAG},
        ("Furnished apartment in Porto, on floor 3, with 2 bedrooms and 1 bathroom, for 950 a month.",
         ("Porto", 950, 2, 3, True), ("bathrooms", 1)),
        ("1400 a month gets you 3 bedrooms in Leipzig, unfurnished. The deposit is 2800.",
         ("Leipzig", 1400, 3, None, False), ("deposit", 2800)),
        ("On floor 12 in Riga there is an apartment with 1 bedroom. The rent is 520.", ("Riga", 520, 1, 12, None)),
    ),
    _kind(
        "server",
        {"hostname": TEXT, "port?": {**WHOLE, "minimum": 1, "maximum": 65535}, "region?": TEXT, "cores?": WHOLE},
        ("The server atlas has 16 cores, runs Debian in the region eu-north, and listens on port 8443.",
         ("atlas", 8443, "eu-north", 16), ("os", "Debian")),
        ("Port 5432 is open on the server birch, which has 4 cores.", ("birch", 5432, None, 4)),
        ("In the region ap-south, the server comet takes requests on port 80.", ("comet", 80, "ap-south", None)),
    ),
    _kind(
        "shipment",
        {"tracking_code": TEXT, "weight_kg?": NUMBER, "destination?": TEXT, "carrier?": TEXT, "fragile?": FLAG},
        ("Swiftpost is taking the fragile shipment TR5591 to Ghent. It weighs 2.4 kg and is insured for 300 euros.",
         ("TR5591", 2.4, "Ghent", "Swiftpost", True), ("insured_value", 300)),
        ("Shipment AB0032, 18 kg, is on its way to Turin.", ("AB0032", 18, "Turin", None, None)),
        ("The carrier Bluelane has shipment ZX7410, bound for Malaga. It is not fragile.",
         ("ZX7410", None, "Malaga", "Bluelane", False)),
    ),
    _kind(
        "conference",
        {"name": TEXT, "topics?": {"type": "array", "items": TEXT}, "city?": TEXT, "attendees?": WHOLE},
        ("DataDays brings 600 attendees to Krakow for 3 days. Its topics are storage and privacy.",
         ("DataDays", ["storage", "privacy"], "Krakow", 600), ("days", 3)),
        ("The topics of BotFest, held in Osaka, are robotics, vision and control.",
         ("BotFest", ["robotics", "vision", "control"], "Osaka", None)),
        ("Nairobi hosted AgriMeet, which drew 1250 attendees.", ("AgriMeet", None, "Nairobi", 1250)),
    ),
)  # fmt: skip
