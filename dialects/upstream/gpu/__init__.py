"""`gpu`, of which xDSL has no custom syntax, and definitions that have drifted."""

from xdsl.dialects import gpu

from vyre.dialects.upstream.base import extended
from vyre.dialects.upstream.gpu import device, host

DIALECT = extended(gpu.GPU, [*device.OPS, *host.OPS], device.ATTRIBUTES)
