"""Our driver, runtime and forwarders against NVIDIA's headers and libraries.

The tests of CUDA 12 run where nvidia-cuda-runtime-cu12 and nvidia-cuda-nvcc-cu12 are installed.
"""

import ctypes
import functools
import re
import shutil
import sys
from importlib import metadata
from pathlib import Path

import pytest
from ghostgpu import _environment
from processes import ROOT, python, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it is built only on Linux")
SOURCES = ROOT / "src/cuda"
OURS = Path(_environment.NVIDIA_FOLDER, "lib")
EACH_MAJOR = pytest.mark.parametrize("major", [12, 13])


@functools.cache
def nvidias(name, major):
    """Return a file of that release, from a wheel or else from the toolkit of nvcc."""
    for each in metadata.distributions():
        if each.name.startswith("nvidia") and each.version.startswith(f"{major}."):
            for file in each.files:
                if file.match(name):
                    return Path(file.locate())
    toolkit = Path(shutil.which("nvcc") or "/nowhere/bin/nvcc").resolve().parents[1]
    if any(toolkit.glob(f"lib*/libcudart.so.{major}")):
        for path in toolkit.glob(f"[il]*/{name}"):
            return path
    pytest.skip(f"needs {name} of CUDA {major}")


@functools.cache
def header(name, major):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", nvidias(name, major).read_text(), flags=re.S)


def rows(name, macro, major=13):
    text = (SOURCES / name).read_text()
    text = re.sub(r"#if RT_MAJOR == 12(.*)#else(.*)#endif", rf"\{major - 11}", text, flags=re.S)
    return [re.split(r",\s*", row) for row in re.findall(rf"\b{macro}\(([^\n)]*)", text)]


def assert_holds(claims, major, folder, *headers):
    paths = [nvidias(name, major) for name in ("cuda.h", "cuda_runtime_api.h", *headers)]
    paths += [SOURCES / "runtime/interface.h", SOURCES / "jitlink/jitlink.h"]
    lines = [f'#include "{path}"' for path in paths]
    lines += [f'_Static_assert({claim}, "{claim}");' for claim in claims]
    (folder / "claims.c").write_text("\n".join(lines))
    folders = [ROOT / "include", ROOT / "src", paths[0].parent]
    folders += [nvidias("crt/host_defines.h", major).parents[1]]
    flags = [f"-DOWN_MAJOR={major}", *(f"-I{each}" for each in folders)]
    run(["cc", "-fsyntax-only", "-w", *flags, folder / "claims.c"])


def equal(a, b):
    return f"(long)({a}) == (long)({b})"


@EACH_MAJOR
def test_constants(major, tmp_path):
    files = "driver/interface.h", "runtime/interface.h", "jitlink/jitlink.h"
    text = "".join((SOURCES / name).read_text() for name in files)
    names = set(re.findall(r"\bGG_((?:CU_|CUDA_|cuda|NVJITLINK_|FATBINC_)\w*\w(?<!_))\b", text))
    names -= (
        {"NVJITLINK_ERROR_UNRECOGNIZED_ARCH", "NVJITLINK_ERROR_LTO_NOT_ENABLED"}
        if major == 12
        else set()
    )
    claims = [equal(f"GG_{name}", name) for name in sorted(names)]
    attributes = rows("driver/attributes.def", "ATTRIBUTE")
    claims += [equal(f"CU_DEVICE_ATTRIBUTE_{name}", number) for name, number, *_ in attributes]
    claims += [equal(f"CUDA_ERROR_{n}", code) for n, code in rows("driver/interface.h", "X")]
    named = re.findall(r'(\d+), "(cuda\w+)"', (ROOT / "src/base/cuda_errors.c").read_text())
    claims += [equal(name, code) for code, name in named]
    claims += [
        equal(*row)
        for row in re.findall(
            r"GG_(NVRTC_\w+) = (\d+)", (SOURCES / "nvrtc/compiling.c").read_text()
        )
    ]
    claims += ["CU_DEVICE_ATTRIBUTE_MAX - 1 <= DRV_LAST_ATTRIBUTE"]
    claims += [equal("GG_CAPTURE_RELAXED", "CU_STREAM_CAPTURE_MODE_RELAXED")]
    claims += [equal("GG_CAPTURE_GLOBAL", "CU_STREAM_CAPTURE_MODE_GLOBAL")]
    claims += [equal("GG_LEGACY_STREAM", "CU_STREAM_LEGACY")]
    claims += [equal("GG_PER_THREAD_STREAM", "cudaStreamPerThread")]
    assert len(claims) > 250
    extra = ["fatbinary_section.h", "nvJitLink.h", "nvrtc.h"]
    assert_holds(claims, major, tmp_path, *extra)


def test_the_cores_codes_have_names():
    codes = re.findall(r"GG_CUDA_\w+ = (\d+)", (ROOT / "include/ghostgpu_ptx.h").read_text())
    runtime = ctypes.CDLL(str(OURS / "libcudart.so.13"))
    runtime.cudaGetErrorName.restype = ctypes.c_char_p
    unnamed = [code for code in codes if b"Unknown" in runtime.cudaGetErrorName(int(code))]
    assert len(codes) > 30 and not unnamed


def texts(library, functions, codes):
    """In a process of its own, as two libraries of one name cannot share one."""
    source = f"""
        import ctypes
        for name in {functions}:
            function = getattr(ctypes.CDLL({str(library)!r}), name)
            function.restype = ctypes.c_char_p
            print(*map(function, {codes}), sep="\\n")
    """
    return run(python(source)).stdout.splitlines()


def test_errors_read_as_nvidias_do():
    def compare(library, functions, codes):
        ours = texts(OURS / library, functions, codes)
        assert ours == texts(nvidias(library, 13), functions, codes)
        assert len(set(ours)) > len(codes)

    functions = "cudaGetErrorName", "cudaGetErrorString"
    names = texts(OURS / "libcudart.so.13", functions[:1], range(999))
    known = [code for code, name in enumerate(names) if "Unknown" not in name]
    compare("libcudart.so.13", functions, [*known, 999])
    compare("libcublas.so.13", ("cublasGetStatusName", "cublasGetStatusString"), range(18))


# The runtime passes these to the driver as they are: each one's prefix, and the driver's.
SHARED_ENUMS = {
    "cudaDevAttr": "CU_DEVICE_ATTRIBUTE_",
    "cudaDevP2PAttr": "CU_DEVICE_P2P_ATTRIBUTE_",
    "cudaLimit": "CU_LIMIT_",
    "cudaFuncCache": "CU_FUNC_CACHE_",
    "cudaFuncAttribute": "CU_FUNC_ATTRIBUTE_",
    "cudaMemPoolAttr": "CU_MEMPOOL_ATTR_",
    "cudaMemPool": "CU_MEMPOOL_ATTR_",
    "cudaMemLocationType": "CU_MEM_LOCATION_TYPE_",
    "cudaMemAllocationType": "CU_MEM_ALLOCATION_TYPE_",
    "cudaMemAccessFlags": "CU_MEM_ACCESS_FLAGS_",
    "cudaMemAttach": "CU_MEM_ATTACH_",
    "cudaMemoryType": "CU_MEMORYTYPE_",
    "cudaHostAlloc": "CU_MEMHOSTALLOC_",
    "cudaHostRegister": "CU_MEMHOSTREGISTER_",
    "cudaStream": "CU_STREAM_",
    "cudaEvent": "CU_EVENT_",
    "cudaLaunchAttribute": "CU_LAUNCH_ATTRIBUTE_",
    "cudaGraphInstantiate": "CUDA_GRAPH_INSTANTIATE_",
    "cudaGraph": "CU_GRAPH_",
    "cudaUserObject": "CU_USER_OBJECT_",
    "cudaJit": "CU_JIT_",
}


@EACH_MAJOR
def test_the_runtimes_constants_are_the_drivers(major, tmp_path):
    def plain(text, prefix):
        found = re.findall(rf"(?:^ +|#define +)({prefix}(\w+))\s*[=,\n 0]", text, flags=re.M)
        return {rest.replace("_", "").lower(): name for name, rest in found}

    claims = []
    for runtimes, drivers in SHARED_ENUMS.items():
        one = plain(header("driver_types.h", major), runtimes)
        other = plain(header("cuda.h", major), drivers)
        shared = sorted(one.keys() & other.keys() - {"max", "legacy", "perthread"})
        assert shared, runtimes
        claims += [equal(one[key], other[key]) for key in shared]
    assert_holds(claims, major, tmp_path)


def ends(fields, prefixes=(("from", "src"), ("to", "dst"))):
    pairs = [pair.split("=") for pair in fields.split()]
    return " ".join(f"{a}.{ours}={b}{theirs}" for a, b in prefixes for ours, theirs in pairs)


ROWS = "x=XInBytes y=Y type=MemoryType host=Host device=Device array=Array pitch=Pitch"
POOL = "type=allocType handle_types=handleTypes location security=win32SecurityAttributes"
ALLOCATION = "pool=poolProps access=accessDescs access_count=accessDescCount size=bytesize"
LAUNCH = "attributes=attrs attribute_count=numAttrs"
GRID = "blocks.x=gridDimX blocks.z=gridDimZ threads.x=blockDimX threads.z=blockDimZ"
KERNEL = "function=func shared=sharedMemBytes arguments=kernelParams extra"

# Ours, NVIDIA's, and each field of ours with its name there. With "..." theirs may be longer.
LAYOUTS = [
    ("drv_uuid", "CUuuid", "bytes"),
    ("drv_ipc_handle", "CUipcMemHandle CUipcEventHandle cudaIpcMemHandle_t", "bytes=reserved"),
    ("drv_ipc_handle", "cudaIpcEventHandle_t", "bytes=reserved"),
    (
        "drv_context_options",
        "CUctxCreateParams",
        "affinities=execAffinityParams affinity_count=numExecAffinityParams graphics=cigParams",
    ),
    ("drv_copy_2d", "CUDA_MEMCPY2D", ends(ROWS) + " width=WidthInBytes height=Height"),
    (
        "drv_copy_3d",
        "CUDA_MEMCPY3D",
        ends(ROWS + " z=Z level=LOD height=Height")
        + " width=WidthInBytes height=Height depth=Depth",
    ),
    (
        "drv_filling",
        "CUDA_MEMSET_NODE_PARAMS cudaMemsetParams",
        "to=dst pitch value item_size=elementSize width height",
    ),
    ("drv_location", "CUmemLocation cudaMemLocation", "type id"),
    ("drv_pool_access", "CUmemAccessDesc cudaMemAccessDesc", "location flags"),
    ("drv_pool_options", "CUmemPoolProps cudaMemPoolProps", POOL + " most_bytes=maxSize"),
    (
        "drv_allocation_node",
        "CUDA_MEM_ALLOC_NODE_PARAMS cudaMemAllocNodeParams",
        ALLOCATION + " address=dptr",
    ),
    ("drv_host_call", "CUDA_HOST_NODE_PARAMS cudaHostNodeParams", "function=fn context=userData"),
    ("drv_wrapper", "__fatBinC_Wrapper_t", "magic version image=data parts=filename_or_fatbins"),
    ("drv_launch_attribute", "CUlaunchAttribute", "id values=value"),
    ("drv_launch_attribute", "cudaLaunchAttribute", "id values=val"),
    (
        "drv_configuration",
        "CUlaunchConfig",
        f"{GRID} shared=sharedMemBytes stream=hStream {LAUNCH}",
    ),
    ("drv_kernel_node", "CUDA_KERNEL_NODE_PARAMS", f"{KERNEL} {GRID} kernel=kern ..."),
    ("drv_kernel_node", "cudaKernelNodeParams", f"{KERNEL} blocks=gridDim threads=blockDim ..."),
    (
        "drv_any_node",
        "CUgraphNodeParams cudaGraphNodeParams",
        "type kernel.function=kernel.func kernel.extra filling.height=memset.height "
        "call.context=host.userData child.graph=graph.graph child.is_moved=graph.ownership "
        "event=eventWait.event event=eventRecord.event freed=free.dptr "
        "allocation.size=alloc.bytesize allocation.address=alloc.dptr ...",
    ),
    (
        "drv_any_node",
        "CUgraphNodeParams",
        "copy.box=memcpy.copyParams kernel.kernel=kernel.kern ...",
    ),
    ("drv_any_node", "cudaGraphNodeParams", "copy.box.from.x=memcpy.copyParams.srcArray ..."),
    ("drv_edge", "CUgraphEdgeData cudaGraphEdgeData", ""),
    (
        "drv_instantiation",
        "CUDA_GRAPH_INSTANTIATE_PARAMS",
        "flags upload_stream=hUploadStream failed_node=hErrNode_out result=result_out",
    ),
    (
        "drv_instantiation",
        "cudaGraphInstantiateParams",
        "flags upload_stream=uploadStream failed_node=errNode_out result=result_out",
    ),
    (
        "drv_update",
        "CUgraphExecUpdateResultInfo cudaGraphExecUpdateResultInfo",
        "result failed_node=errorNode failed_source=errorFromNode",
    ),
    (
        "rt_properties",
        "cudaDeviceProp",
        "name uuid luid node_mask=luidDeviceNodeMask memory_bytes=totalGlobalMem ...",
    ),
    (
        "rt_pointer",
        "cudaPointerAttributes",
        "type device on_device=devicePointer on_host=hostPointer ...",
    ),
    ("rt_pitched", "cudaPitchedPtr", "address=ptr pitch width=xsize height=ysize"),
    ("gg_box", "cudaExtent", "width height depth"),
    ("gg_dimensions", "dim3", "x y z"),
    (
        "rt_copy_3d",
        "cudaMemcpy3DParms",
        ends("array=Array x=Pos.x y=Pos.y z=Pos.z memory=Ptr") + " box=extent kind",
    ),
    (
        "rt_configuration",
        "cudaLaunchConfig_t",
        f"blocks=gridDim threads=blockDim shared=dynamicSmemBytes stream {LAUNCH}",
    ),
    (
        "rt_function_attributes",
        "cudaFuncAttributes",
        "shared=sharedSizeBytes constant=constSizeBytes local=localSizeBytes registers=numRegs "
        "most_threads=maxThreadsPerBlock ptx_version=ptxVersion binary_version=binaryVersion "
        "cache_mode=cacheModeCA most_dynamic=maxDynamicSharedSizeBytes "
        "carveout=preferredShmemCarveout needs_cluster=clusterDimMustBeSet "
        "cluster[0]=requiredClusterWidth cluster[2]=requiredClusterDepth "
        "cluster_policy=clusterSchedulingPolicyPreference "
        "allows_large_cluster=nonPortableClusterSizeAllowed",
    ),
]


@EACH_MAJOR
def test_layouts(major, tmp_path):
    claims, types = [], header("driver_types.h", major)
    for ours, names, fields in LAYOUTS:
        for name in names.split():
            theirs = f"struct {name}" if re.search(rf"struct\s+\w*\s*{name}\s*{{", types) else name
            claims += [] if "..." in fields else [equal(f"sizeof({ours})", f"sizeof({theirs})")]
            for pair in fields.removesuffix("...").split():
                a, b = pair.split("=")[0], pair.split("=")[-1]
                claims += [equal(f"offsetof({ours}, {a})", f"offsetof({theirs}, {b})")]
                claims += [equal(f"sizeof((({ours} *)0)->{a})", f"sizeof((({theirs} *)0)->{b})")]
    for field, _, *offsets in rows("runtime/properties.def", "PROPERTY"):
        if offset := int(offsets[major - 12]):
            claims += [equal(f"offsetof(struct cudaDeviceProp, {field})", offset)]
    claims += [equal("sizeof(struct cudaDeviceProp)", f"RT_PROPERTIES_SIZE_{major}")]
    assert_holds(claims, major, tmp_path, "fatbinary_section.h")
    text = (SOURCES / "driver/interface.h").read_text() + (
        SOURCES / "runtime/interface.h"
    ).read_text()
    unchecked = set(re.findall(r"typedef struct (\w+)", text)) - {row[0] for row in LAYOUTS}
    assert unchecked == {"drv_end_2d", "drv_end_3d", "rt_end_3d"}, "only parts of others"


def exported(path):
    listing = run(["nm", "--dynamic", "--defined-only", "--format=just-symbols", path]).stdout
    return set(listing.split())


@EACH_MAJOR
def test_the_driver_has_every_name_of_the_header(major):
    text = header("cuda.h", major)
    names = set(re.findall(r"CUDAAPI (cu\w+)", text))
    for suffix, name in re.findall(r"__CUDA_API_(PT..)\((cu\w+)\)", text):
        names |= {name, f"{name}_{suffix.lower()}"}
    assert len(names) > 500 and names - exported(OURS / "libcuda.so.1") == set()


@EACH_MAJOR
@pytest.mark.parametrize("library", ["libcudart", "libnvJitLink", "libnvrtc"])
def test_a_library_has_every_name_of_nvidias(library, major):
    name, private = f"{library}.so.{major}", "__nvrtc|__nvJitLinkAPI"
    public = {each for each in exported(nvidias(name, major)) if not re.match(private, each)}
    assert len(public) > 20 and public - exported(OURS / name) == set()


@EACH_MAJOR
def test_a_name_is_looked_up_in_the_version_of_its_release(major):
    """A typedef's name has the release that brought it, and the last is the header's function."""
    driver, text = ctypes.CDLL(str(OURS / "libcuda.so.1")), header("cuda.h", major)
    releases = {}
    for name, release in re.findall(r"\*PFN_(\w+?)_v(\d+)\)", header("cudaTypedefs.h", major)):
        releases.setdefault(name, set()).add(int(release))
    newest = dict(re.findall(r"#define\s+(cu\w+)\s+(?:__CUDA_API_PT..\()?(cu\w+_v\d)", text))
    wrong, checked = [], 0
    for name, found in releases.items():
        functions = []
        for release in sorted(found):
            function = ctypes.c_void_p()
            driver.cuGetProcAddress_v2(name.encode(), ctypes.byref(function), release, 0, None)
            functions += [function.value]
        wanted = newest.get(name)
        checked += bool(wanted)
        is_known = not wanted or ctypes.cast(driver[wanted], ctypes.c_void_p).value in functions
        wrong += [] if all(functions) and is_known else [name]
    for name, _, release in rows("driver/versions.def", "SINCE"):
        if name in releases and int(release) <= max(releases[name]):
            wrong += [] if int(release) in releases[name] else [name]
    assert checked > 60 and wrong == []


def parameters(name, text):
    """Return, for each parameter, whether it is a pointer."""
    found = re.search(rf"API {name}\(((?:[^()]|\([^()]*\))*)\)", text)
    return found and ["*" in each for each in found[1].split(",") if each.strip() != "void"]


@EACH_MAJOR
def test_functions_that_the_runtime_passes_on_have_the_drivers_parameters(major):
    runtimes, drivers = header("cuda_runtime_api.h", major), header("cuda.h", major)
    declared_as = {
        new: old
        for old, new in re.findall(r"#define\s+(cu\w+)\s+(?:__CUDA_API_PT..\()?(cu\w+)", drivers)
    }
    compared, different = 0, set()
    for name, same in rows("runtime/same.def", "SAME(?:_STREAMED)?", major):
        one = parameters(name, runtimes)
        other = parameters(declared_as.get(same, same), drivers)
        if one is not None and other is not None:
            compared += 1
            different |= {name} if len(one) != len(other) else set()
    # The driver's have a context at the end, which ours does not read.
    with_context = {"cudaGraphAddMemsetNode", "cudaGraphExecMemsetNodeSetParams"}
    assert compared > 100 and different == with_context
