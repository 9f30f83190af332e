typedef struct {
    float3 position, velocity;
    float mass;
} Particle;

typedef struct {
    int count;
    float dt;
    float3 force;
} World;

// One step of Euler's method. There may be more work-items than particles.
kernel void particles(global Particle *all, World world) {
    if (get_global_id(0) >= world.count)
        return;
    global Particle *own = all + get_global_id(0);
    own->position += world.dt * own->velocity;
    own->velocity += world.dt * world.force / own->mass;
}
