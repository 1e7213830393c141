!m = memref<?x?xf32>

func.func @square_twice(%status: memref<i32> {mublaslt.status}, %device: i32 {mublaslt.device},
                        %stream: !llvm.ptr {mublaslt.stream}, %a: !m, %ours: !m, %theirs: !m)
    attributes {llvm.emit_c_interface} {
  linalg.matmul ins(%a, %a : !m, !m) outs(%ours : !m)
  linalg.matmul {mublaslt.skip} ins(%a, %a : !m, !m) outs(%theirs : !m)
  return
}
