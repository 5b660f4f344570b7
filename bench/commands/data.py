"""`bench data`"""

from typing import Annotated

import typer


def data(
    name: Annotated[str, typer.Argument(help="cifar10, cifar100, cifar10-c, cifar100-c, digits, or a path.")],
) -> None:
    """Fetch a data set, check it and describe it."""
    from pathlib import Path

    from zoo.data import cifar_c, datasets, files

    if name.lower().endswith("c") and (archive := cifar_c.ARCHIVES.get(datasets.plain_name(name[:-1]))):
        print(cifar_c.folder_for(datasets.describe(name[:-1])) or archive.fetch())
        return
    spec = datasets.describe(name)
    training, test = len(datasets.load(spec, "train")), len(datasets.load(spec, "test"))
    print(
        f"{spec.source.name}: {training} training and {test} test images of shape {spec.shape}, {spec.classes} classes"
    )
    if spec.source.location and (folder := Path(spec.source.location)).is_dir():
        print("Classes:", ", ".join(f"{label}={path.name}" for label, path in files.class_folders(folder).items()))
