"""The files of treePL, r8s and MCMCtree, as jobs for penalized likelihood."""
