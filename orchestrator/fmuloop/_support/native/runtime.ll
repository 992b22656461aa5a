; The part of Numba's runtime that arrays and lists need, on top of malloc and free. Linked into every entry, it lets
; the code run with no Numba in the process, and in an exported FMU. No array outlives the call that made it or
; reaches another thread, so the counts are not atomic, and LLVM can often remove them with the allocation.

; Numba's NRT_MemInfo: reference count, destructor, destructor's argument, data, size, allocator.
%MemInfo = type { i64, ptr, ptr, ptr, i64, ptr }

declare ptr @malloc(i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)

define ptr @NRT_Allocate(i64 %size) {
  %memory = call ptr @malloc(i64 %size)
  ret ptr %memory
}

define void @NRT_Free(ptr %memory) {
  call void @free(ptr %memory)
  ret void
}

; One allocation holds the MemInfo and then the data.
define ptr @NRT_MemInfo_alloc_dtor(i64 %size, ptr %destructor) {
  %total = call i64 @llvm.uadd.sat.i64(i64 %size, i64 48)
  %info = call ptr @malloc(i64 %total)
  %failed = icmp eq ptr %info, null
  br i1 %failed, label %done, label %fill
fill:
  %data = getelementptr %MemInfo, ptr %info, i64 1
  %a = insertvalue %MemInfo { i64 1, ptr null, ptr null, ptr null, i64 0, ptr null }, ptr %destructor, 1
  %b = insertvalue %MemInfo %a, ptr %data, 3
  %c = insertvalue %MemInfo %b, i64 %size, 4
  store %MemInfo %c, ptr %info
  br label %done
done:
  ret ptr %info
}

define ptr @NRT_MemInfo_alloc(i64 %size) {
  %info = call ptr @NRT_MemInfo_alloc_dtor(i64 %size, ptr null)
  ret ptr %info
}

; Numba's code takes alignment as a hint only.
define ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) {
  %info = call ptr @NRT_MemInfo_alloc(i64 %size)
  ret ptr %info
}

; A list's data grows, so it has an allocation of its own, which the destructor's argument points to as well.
define ptr @NRT_MemInfo_new_varsize_dtor(i64 %size, ptr %destructor) {
  %info = call ptr @NRT_MemInfo_alloc_dtor(i64 0, ptr %destructor)
  %failed = icmp eq ptr %info, null
  br i1 %failed, label %none, label %allocate
allocate:
  %data = call ptr @NRT_MemInfo_varsize_alloc(ptr %info, i64 %size)
  %empty = icmp eq ptr %data, null
  br i1 %empty, label %none, label %done
none:
  call void @free(ptr %info)
  ret ptr null
done:
  ret ptr %info
}

define ptr @NRT_MemInfo_new_varsize(i64 %size) {
  %info = call ptr @NRT_MemInfo_new_varsize_dtor(i64 %size, ptr null)
  ret ptr %info
}

define internal ptr @adopt_data(ptr %info, ptr %data, i64 %size) {
  %owned_field = getelementptr %MemInfo, ptr %info, i64 0, i32 2
  store ptr %data, ptr %owned_field
  %data_field = getelementptr %MemInfo, ptr %info, i64 0, i32 3
  store ptr %data, ptr %data_field
  %size_field = getelementptr %MemInfo, ptr %info, i64 0, i32 4
  store i64 %size, ptr %size_field
  ret ptr %data
}

define ptr @NRT_MemInfo_varsize_alloc(ptr %info, i64 %size) {
  %data = call ptr @malloc(i64 %size)
  %adopted = call ptr @adopt_data(ptr %info, ptr %data, i64 %size)
  ret ptr %adopted
}

define ptr @NRT_MemInfo_varsize_realloc(ptr %info, i64 %size) {
  %data_field = getelementptr %MemInfo, ptr %info, i64 0, i32 3
  %old = load ptr, ptr %data_field
  %data = call ptr @realloc(ptr %old, i64 %size)
  %adopted = call ptr @adopt_data(ptr %info, ptr %data, i64 %size)
  ret ptr %adopted
}

define void @NRT_MemInfo_varsize_free(ptr %info, ptr %memory) {
  call void @free(ptr %memory)
  %data_field = getelementptr %MemInfo, ptr %info, i64 0, i32 3
  %data = load ptr, ptr %data_field
  %current = icmp eq ptr %data, %memory
  br i1 %current, label %forget, label %done
forget:
  call ptr @adopt_data(ptr %info, ptr null, i64 0)
  br label %done
done:
  ret void
}

define void @NRT_MemInfo_call_dtor(ptr %info) {
  %fields = load %MemInfo, ptr %info
  %destructor = extractvalue %MemInfo %fields, 1
  %plain = icmp eq ptr %destructor, null
  br i1 %plain, label %release, label %destruct
destruct:
  %data = extractvalue %MemInfo %fields, 3
  %size = extractvalue %MemInfo %fields, 4
  call void %destructor(ptr %data, i64 %size, ptr null)
  br label %release
release:
  %owned = extractvalue %MemInfo %fields, 2
  call void @free(ptr %owned)
  call void @free(ptr %info)
  ret void
}

define void @NRT_incref(ptr %info) alwaysinline {
  %unowned = icmp eq ptr %info, null
  br i1 %unowned, label %done, label %count
count:
  %old = load i64, ptr %info
  %new = add i64 %old, 1
  store i64 %new, ptr %info
  br label %done
done:
  ret void
}

define void @NRT_decref(ptr %info) alwaysinline {
  %unowned = icmp eq ptr %info, null
  br i1 %unowned, label %done, label %count
count:
  %old = load i64, ptr %info
  %new = sub i64 %old, 1
  store i64 %new, ptr %info
  %last = icmp eq i64 %new, 0
  br i1 %last, label %release, label %done
release:
  call void @NRT_MemInfo_call_dtor(ptr %info)
  br label %done
done:
  ret void
}

; Numba reshapes only contiguous arrays. This gives the strides for one in C order, and returns 0 for any other.
define i32 @numba_attempt_nocopy_reshape(i64 %rank, ptr %shape, ptr %strides, i64 %new_rank, ptr %new_shape,
                                         ptr %new_strides, i64 %item_size, i32 %fortran) {
start:
  br label %check
check:
  %left = phi i64 [ %rank, %start ], [ %axis, %check_axis ]
  %expected = phi i64 [ %item_size, %start ], [ %next_expected, %check_axis ]
  %checked = icmp eq i64 %left, 0
  br i1 %checked, label %fill, label %check_axis
check_axis:
  %axis = sub i64 %left, 1
  %length_place = getelementptr i64, ptr %shape, i64 %axis
  %length = load i64, ptr %length_place
  %stride_place = getelementptr i64, ptr %strides, i64 %axis
  %stride = load i64, ptr %stride_place
  %next_expected = mul i64 %expected, %length
  %matches = icmp eq i64 %stride, %expected
  %immaterial = icmp ule i64 %length, 1
  %fine = or i1 %matches, %immaterial
  br i1 %fine, label %check, label %refuse
fill:
  %new_left = phi i64 [ %new_rank, %check ], [ %new_axis, %fill_axis ]
  %new_stride = phi i64 [ %item_size, %check ], [ %next_stride, %fill_axis ]
  %filled = icmp eq i64 %new_left, 0
  br i1 %filled, label %done, label %fill_axis
fill_axis:
  %new_axis = sub i64 %new_left, 1
  %new_stride_place = getelementptr i64, ptr %new_strides, i64 %new_axis
  store i64 %new_stride, ptr %new_stride_place
  %new_length_place = getelementptr i64, ptr %new_shape, i64 %new_axis
  %new_length = load i64, ptr %new_length_place
  %next_stride = mul i64 %new_stride, %new_length
  br label %fill
done:
  ret i32 1
refuse:
  ret i32 0
}
