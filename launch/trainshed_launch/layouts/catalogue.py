"""The layouts, by the name that a job file gives."""

from collections.abc import Callable
from pathlib import PurePosixPath

from trainshed_launch.launch_spec import LaunchSpec
from trainshed_launch.layouts import modelarts, native, openi, openi_npu, sagemaker, ti, volcengine
from trainshed_proto.launch import Launch

LAYOUTS: dict[str, Callable[[Launch, PurePosixPath], LaunchSpec]] = {
    "native": native.lay_out,
    "openi": openi.lay_out_openi,
    "c2net": openi.lay_out_c2net,
    "openi-npu": openi_npu.lay_out_openi,
    "c2net-npu": openi_npu.lay_out_c2net,
    "modelarts": modelarts.lay_out,
    "modelarts-obs": modelarts.lay_out_obs,
    "ti": ti.lay_out,
    "sagemaker": sagemaker.lay_out,
    "volcengine": volcengine.lay_out,
}
