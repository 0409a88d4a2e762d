"""What a snapshot leaves out."""

import io
import json

import pytest

from scheduler.analysis.files import read_dump
from scheduler.analysis.snapshot import write_snapshot
from tests.analysis.asking import make, storage_class

_LOGIN = {"password": "hunter2"}
_INLINE = {"csi": {"driver": "kept", "volumeAttributes": _LOGIN}, "mountOptions": ["hunter2"]}
_COPY = {"kapp.k14s.io/original": json.dumps(storage_class("kept", parameters=_LOGIN))}


def _attachment(source, **fields):
    return make("storage.k8s.io/v1", "VolumeAttachment", "x", spec={"source": source}, **fields)


@pytest.mark.parametrize(
    "item",
    [
        _attachment({"persistentVolumeName": "kept"}, status={"attachmentMetadata": _LOGIN}),
        _attachment({"inlineVolumeSpec": _INLINE}),
        make("v1", "PersistentVolume", "x", spec=_INLINE),
        storage_class("kept", parameters=_LOGIN, metadata={"annotations": _COPY}),
    ],
    ids=["attachment", "inline attachment", "volume", "a copy in an annotation"],
)
def test_a_storage_driver_s_settings_are_left_out(files, item):
    written = io.BytesIO()
    write_snapshot(read_dump([str(files.write(item))], lambda *_: None), written, lambda *_: None)

    assert b"kept" in written.getvalue()
    assert b"hunter2" not in written.getvalue()
