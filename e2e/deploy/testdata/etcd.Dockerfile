# A stand-in for etcd's own image, with its programs in the same place.
FROM scratch
COPY etcd etcdctl /usr/local/bin/
CMD ["/usr/local/bin/etcd"]
