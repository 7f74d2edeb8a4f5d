module calls

go 1.19

require seqport v0.0.0

replace seqport => ../../../embed/go
