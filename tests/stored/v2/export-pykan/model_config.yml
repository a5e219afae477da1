width: [[2, 0], [2, 0], [1, 0]]
grid: 4
k: 3
mult_arity: 2
symbolic.funs_name.0: [["0", "0"], ["0", "0"]]
symbolic.funs_name.1: [["0", "0"]]
base_fun_name: "silu"
symbolic_enabled: true
affine_trainable: false
sp_trainable: true
sb_trainable: true
grid_eps: 0.02
grid_range: [-1, 1]
state_id: 0
round: 0
auto_save: false
ckpt_path: "."
device: "cpu"
