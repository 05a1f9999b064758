package certified

var ClosureWithin = closureWithin
