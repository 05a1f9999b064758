package graphql

var Pascal = pascal
