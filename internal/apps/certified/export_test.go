package certified

const MaxDegree = maxDegree

var ClosureWithin, Response = closureWithin, responseTo
