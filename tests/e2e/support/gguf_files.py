"""GGUF files written again by the gguf package."""

from pathlib import Path
from typing import Any

import gguf


def rewrite(source: Path, target: Path, keys: dict[str, Any] | None = None, **options: Any) -> None:
    """`keys` replace those of the source, and `options` are the writer's."""
    reader = gguf.GGUFReader(source)
    values = {name: field.contents() for name, field in reader.fields.items()} | (keys or {})
    writer = gguf.GGUFWriter(target, values.pop("general.architecture"), **options)
    for name, value in values.items():
        if name == "general.alignment":
            writer.add_custom_alignment(value)
        elif not name.startswith("GGUF."):
            types = (
                reader.fields[name].types if name in reader.fields else [gguf.GGUFValueType.get_type(value)]
            )
            writer.add_key_value(name, value, *types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def split(source: Path, target: Path, tensors_per_part: int, **options: Any) -> list[Path]:
    rewrite(source, target, split_max_tensors=tensors_per_part, **options)
    return sorted(target.parent.glob(f"{target.stem}-*-of-*.gguf"))
