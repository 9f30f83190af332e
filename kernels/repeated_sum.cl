// The inputs are volatile, or the compiler would turn the repeats into one multiplication.
kernel void repeated_sum(global const volatile int *a, global const volatile int *b,
                         global int *out, int length, int times) {
    for (int i = get_global_id(0); i < length; i += get_global_size(0)) {
        int sum = 0;
        for (int time = 0; time < times; time++)
            sum += a[i] + b[i];
        out[i] = sum;
    }
}
