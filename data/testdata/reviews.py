"""Writes reviews.parquet with pyarrow, in two row groups, and news.parquet."""

import json
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

PRICES = [Decimal("4.5"), Decimal("-0.25"), None]
table = pa.table(
    {
        "text": ["A fine phone", 'Cold soup; "awful", too', "Très bon\nmerci"],
        "mood": pa.array(["good", "bad", "good"]).dictionary_encode(),
        "stars": [5.0, 1.0, 4.5],
        "seen": [[True, False], [False], [True, True]],
        "holes": [1.0, None, float("nan")],
        "none": [[], None, [True]],
        "gaps": [[True, None, False], [True], [False]],
        "price": pa.array(PRICES, pa.decimal128(5, 2)),
        "wide": pa.array(PRICES, pa.decimal128(30, 2)),
        "id": pa.array([0, 7, 4_000_000_000], pa.uint32()),
        "half": pa.array([0.5, -2.0, None], pa.float16()),
    }
)
pq.write_table(
    table,
    Path(__file__).with_suffix(".parquet"),
    row_group_size=2,
    store_schema=False,
    store_decimal_as_integer=True,
)

# As Hugging Face's datasets library describes a column of classes.
FEATURES = {"label": {"names": ["World", "Sport", "Trade"], "_type": "ClassLabel"}}
news = pa.table({"text": ["a", "b", "c"], "label": [2, 0, -1]})
pq.write_table(
    news.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": FEATURES}})}
    ),
    Path(__file__).with_name("news.parquet"),
)
