"""Several processes that run one program, on MPI and NCCL.

    transports    moving bytes: through the host with MPI, or between GPUs with NCCL
    collectives   the four collectives, from those moves and a kernel that combines
    kernel        a kernel that all ranks compile and launch together

They build on `runtime/team.py`, through which ranks learn that one has failed or gone another way.
Nothing imports mpi4py before a communicator is given or asked for.
"""
