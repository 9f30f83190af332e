// Stands in for a cell's kernel in the untimed pass that counts launches. `delay` keeps it running
// for long enough that a missing wait shows.
kernel void count(global volatile uint *counter, uint delay) {
    uint x = delay | 1;
    for (uint step = 0; step < delay; step++)
        x = 2 * x * (x + 1) - x;
    counter[1] = x;
    atomic_inc(counter);
}
