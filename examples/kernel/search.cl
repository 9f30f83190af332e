// One level of a breadth-first search, in a graph where each node has two edges that lead to it.
kernel void search(global const int2 *sources, global int *depth, global int *found, int level) {
    int node = get_global_id(0);
    int2 pair = sources[node];
    if (depth[node] < 0 && (depth[pair.x] == level || depth[pair.y] == level)) {
        depth[node] = level + 1;
        atomic_inc(found);
    }
}
