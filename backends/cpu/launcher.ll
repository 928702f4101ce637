; The launcher: it shares a grid's workgroups among cores, without the GIL.
;
; Each core claims the next share of the workgroups that are left (guided self-scheduling). So early
; chunks are long, which keeps a stencil's planes in one cache, and late ones even out the load.
;
; The calling thread starts alone. When a kernel has spent its fuel it polls, and the caller's poll
; does two things: it wakes the helpers, so that a small launch never does, and now and then it runs
; Python's signal handlers, so that Ctrl-C ends an endless one. Threads and locks are CPython's.

; entry point, bytes of memory for a core, workgroups on x, y and z, the kernel's arguments
%Request = type { ptr, i64, i64, i64, i64, [0 x i64] }
; request, pool, workgroups in all, shares, workgroups claimed; whether to stop
%Job = type { ptr, ptr, i64, i64, i64, i64 }
; fuel, poll, job; and for the caller its Python thread, whether it has the pool, its last tick
%Core = type { i64, ptr, ptr, ptr, i64, i64 }
; state, the lock that wakes it, the lock that says it is done, job
%Helper = type { i64, ptr, ptr, ptr }
; number of helpers, whether a launch has them, the helpers. It starts as zeros but for the first.
%Pool = type { i64, i64, [0 x %Helper] }

; A helper's state has a bit for "there is a job" and a bit for "the wake-up is on its way".
;
;   0 parked --caller--> 3 offered --helper--> 1 working --caller, once it is done--> 0
;                        3 --caller, if the job ends first--> 2 revoked --helper--> 0

declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i32 @timespec_get(ptr, i32)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @PyThread_release_lock(ptr)
declare i32 @PyThread_start_new_thread(ptr, ptr)

; Gives whether there was memory to run. If a signal handler raised, its exception is set.
define zeroext i1 @launch(ptr %pool, ptr %request) {
  %job = alloca %Job, align 64
  %core = alloca %Core, align 64
  %asked = load %Request, ptr %request
  %x = extractvalue %Request %asked, 2
  %y = extractvalue %Request %asked, 3
  %z = extractvalue %Request %asked, 4
  %plane = mul i64 %x, %y
  %total = mul i64 %plane, %z
  %helpers = load i64, ptr %pool
  %helpers.shares = shl i64 %helpers, 4
  %shares = add i64 %helpers.shares, 1
  %job.0 = insertvalue %Job zeroinitializer, ptr %request, 0
  %job.1 = insertvalue %Job %job.0, ptr %pool, 1
  %job.2 = insertvalue %Job %job.1, i64 %total, 2
  %job.3 = insertvalue %Job %job.2, i64 %shares, 3
  store %Job %job.3, ptr %job
  %thread = call ptr @PyEval_SaveThread()
  %core.0 = insertvalue %Core { i64 262144, ptr @poll_as_caller, ptr null, ptr null, i64 0, i64 0 }, ptr %job, 2
  %core.1 = insertvalue %Core %core.0, ptr %thread, 3
  store %Core %core.1, ptr %core
  %has_run = call i1 @work(ptr %core, ptr %job)
  call void @dismiss(ptr %core, ptr %pool)
  call void @PyEval_RestoreThread(ptr %thread)
  ret i1 %has_run
}

; Claim chunks of workgroups and run them, until none is left.
define internal i1 @work(ptr %core, ptr %job) {
  %request = load ptr, ptr %job
  %asked = load %Request, ptr %request
  %entry = extractvalue %Request %asked, 0
  %bytes = extractvalue %Request %asked, 1
  %width = extractvalue %Request %asked, 2
  %height = extractvalue %Request %asked, 3
  %arguments = getelementptr %Request, ptr %request, i32 0, i32 5
  %total.at = getelementptr %Job, ptr %job, i32 0, i32 2
  %shares.at = getelementptr %Job, ptr %job, i32 0, i32 3
  %claimed = getelementptr %Job, ptr %job, i32 0, i32 4
  %total = load i64, ptr %total.at
  %shares = load i64, ptr %shares.at
  %padded = add i64 %bytes, 64
  %block = call ptr @calloc(i64 %padded, i64 1)
  %past = getelementptr i8, ptr %block, i64 64
  %memory = call ptr @llvm.ptrmask.p0.i64(ptr %past, i64 -64)
  %has_memory = icmp ne ptr %block, null
  br i1 %has_memory, label %claim, label %done
claim:
  %taken = load atomic i64, ptr %claimed monotonic, align 8
  %left = call i64 @llvm.usub.sat.i64(i64 %total, i64 %taken)
  %share = udiv i64 %left, %shares
  %chunk = add i64 %share, 1
  %begin = atomicrmw add ptr %claimed, i64 %chunk monotonic
  %beyond = add i64 %begin, %chunk
  %end = call i64 @llvm.umin.i64(i64 %beyond, i64 %total)
  %is_left = icmp ult i64 %begin, %total
  %fuel = call i64 @poll(ptr %core)
  %has_fuel = icmp ne i64 %fuel, 0
  %goes_on = and i1 %is_left, %has_fuel
  br i1 %goes_on, label %run, label %done
run:
  call void %entry(ptr %arguments, ptr %memory, ptr %core, i64 %begin, i64 %end, i64 %width, i64 %height)
  br label %claim
done:
  call void @free(ptr %block)
  ret i1 %has_memory
}

; More fuel, for some tens of microseconds; or none, if the launch is to stop.
define internal i64 @poll(ptr %core) {
  %job.at = getelementptr %Core, ptr %core, i32 0, i32 2
  %job = load ptr, ptr %job.at
  %stop.at = getelementptr %Job, ptr %job, i32 0, i32 5
  %stop = load atomic i64, ptr %stop.at monotonic, align 8
  %goes_on = icmp eq i64 %stop, 0
  %fuel = select i1 %goes_on, i64 262144, i64 0
  ret i64 %fuel
}

; A tick is 2^26 ns. Signal handlers run when it changes.
define internal i64 @poll_as_caller(ptr %core) {
  %now = alloca { i64, i64 }
  call void @summon(ptr %core)
  call i32 @timespec_get(ptr %now, i32 1)
  %nanoseconds.at = getelementptr i64, ptr %now, i32 1
  %nanoseconds = load i32, ptr %nanoseconds.at
  %tick = lshr i32 %nanoseconds, 26
  %tick.at = getelementptr %Core, ptr %core, i32 0, i32 5
  %ticked = add i32 %tick, 1
  %before = atomicrmw xchg ptr %tick.at, i32 %ticked monotonic
  %is_same = icmp eq i32 %before, %ticked
  %is_first = icmp eq i32 %before, 0
  %is_early = or i1 %is_same, %is_first
  br i1 %is_early, label %done, label %check
check:
  call void @handle_signals(ptr %core)
  br label %done
done:
  %fuel = call i64 @poll(ptr %core)
  ret i64 %fuel
}

define internal void @handle_signals(ptr %core) {
  %fuel = call i64 @poll(ptr %core)
  %has_raised = icmp eq i64 %fuel, 0
  br i1 %has_raised, label %done, label %check
check:
  %own = load %Core, ptr %core
  %job = extractvalue %Core %own, 2
  %thread = extractvalue %Core %own, 3
  call void @PyEval_RestoreThread(ptr %thread)
  %raises = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  %stop = sext i32 %raises to i64
  %stop.at = getelementptr %Job, ptr %job, i32 0, i32 5
  store atomic i64 %stop, ptr %stop.at monotonic, align 8
  br label %done
done:
  ret void
}

; Offer the job to each helper, if workgroups are left and no launch has the pool.
define internal void @summon(ptr %core) {
entry:
  %job.at = getelementptr %Core, ptr %core, i32 0, i32 2
  %job = load ptr, ptr %job.at
  %pool.at = getelementptr %Job, ptr %job, i32 0, i32 1
  %pool = load ptr, ptr %pool.at
  %total.at = getelementptr %Job, ptr %job, i32 0, i32 2
  %total = load i64, ptr %total.at
  %claimed.at = getelementptr %Job, ptr %job, i32 0, i32 4
  %claimed = load atomic i64, ptr %claimed.at monotonic, align 8
  %is_left = icmp ult i64 %claimed, %total
  br i1 %is_left, label %take, label %done
take:
  %taken.at = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %taken = atomicrmw xchg ptr %taken.at, i64 1 acquire
  %was_free = icmp eq i64 %taken, 0
  br i1 %was_free, label %own, label %done
own:
  %has_pool = getelementptr %Core, ptr %core, i32 0, i32 4
  store i64 1, ptr %has_pool
  %helpers = load i64, ptr %pool
  br label %each
each:
  %k = phi i64 [0, %own], [%following, %offer]
  %is_more = icmp ult i64 %k, %helpers
  br i1 %is_more, label %offer, label %done
offer:
  %helper = getelementptr %Pool, ptr %pool, i32 0, i32 2, i64 %k
  call void @offer(ptr %helper, ptr %job)
  %following = add i64 %k, 1
  br label %each
done:
  ret void
}

; A helper's thread starts at its first offer. If it cannot, its offers are revoked in time.
define internal void @offer(ptr %helper, ptr %job) {
  %wake.at = getelementptr %Helper, ptr %helper, i32 0, i32 1
  %done.at = getelementptr %Helper, ptr %helper, i32 0, i32 2
  %job.at = getelementptr %Helper, ptr %helper, i32 0, i32 3
  %known = load ptr, ptr %wake.at
  %is_new = icmp eq ptr %known, null
  br i1 %is_new, label %start, label %offer
start:
  %new_wake = call ptr @PyThread_allocate_lock()
  %new_done = call ptr @PyThread_allocate_lock()
  call i32 @PyThread_acquire_lock(ptr %new_wake, i32 1)
  call i32 @PyThread_acquire_lock(ptr %new_done, i32 1)
  store ptr %new_wake, ptr %wake.at
  store ptr %new_done, ptr %done.at
  call i32 @PyThread_start_new_thread(ptr @serve, ptr %helper)
  br label %offer
offer:
  store ptr %job, ptr %job.at
  %state = atomicrmw xchg ptr %helper, i64 3 acq_rel
  %was_parked = icmp eq i64 %state, 0
  br i1 %was_parked, label %ring, label %done
ring:
  %wake = load ptr, ptr %wake.at
  call void @PyThread_release_lock(ptr %wake)
  br label %done
done:
  ret void
}

; A helper's life.
define internal void @serve(ptr %helper) {
  %core = alloca %Core, align 64
  %wake.at = getelementptr %Helper, ptr %helper, i32 0, i32 1
  %done.at = getelementptr %Helper, ptr %helper, i32 0, i32 2
  %job.at = getelementptr %Helper, ptr %helper, i32 0, i32 3
  %wake = load ptr, ptr %wake.at
  %done = load ptr, ptr %done.at
  br label %park
park:
  call i32 @PyThread_acquire_lock(ptr %wake, i32 1)
  %state = atomicrmw and ptr %helper, i64 1 acq_rel
  %is_offered = icmp eq i64 %state, 3
  br i1 %is_offered, label %help, label %park
help:
  %job = load ptr, ptr %job.at
  %fresh = insertvalue %Core { i64 262144, ptr @poll, ptr null, ptr null, i64 0, i64 0 }, ptr %job, 2
  store %Core %fresh, ptr %core
  call i1 @work(ptr %core, ptr %job)
  call void @PyThread_release_lock(ptr %done)
  br label %park
}

; If this launch has the pool: revoke each offer, or wait for the helper that took it.
define internal void @dismiss(ptr %core, ptr %pool) {
entry:
  %has_pool.at = getelementptr %Core, ptr %core, i32 0, i32 4
  %has_pool = load i64, ptr %has_pool.at
  %helpers = load i64, ptr %pool
  %is_alone = icmp eq i64 %has_pool, 0
  br i1 %is_alone, label %done, label %each
each:
  %k = phi i64 [0, %entry], [%following, %revoke], [%following, %park]
  %is_more = icmp ult i64 %k, %helpers
  br i1 %is_more, label %revoke, label %release
revoke:
  %following = add i64 %k, 1
  %helper = getelementptr %Pool, ptr %pool, i32 0, i32 2, i64 %k
  %outcome = cmpxchg ptr %helper, i64 3, i64 2 acq_rel acquire
  %is_revoked = extractvalue { i64, i1 } %outcome, 1
  br i1 %is_revoked, label %each, label %wait
wait:
  %done.at = getelementptr %Helper, ptr %helper, i32 0, i32 2
  %lock = load ptr, ptr %done.at
  %status = call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 50000, i32 0)
  %is_done = icmp eq i32 %status, 1
  br i1 %is_done, label %park, label %check
check:
  call void @handle_signals(ptr %core)
  br label %wait
park:
  store atomic i64 0, ptr %helper monotonic, align 8
  br label %each
release:
  %taken.at = getelementptr %Pool, ptr %pool, i32 0, i32 1
  store atomic i64 0, ptr %taken.at release, align 8
  br label %done
done:
  ret void
}
