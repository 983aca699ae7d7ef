/* Prepares an image for a quantized network, and adds a residual in place. */
#include <stdio.h>
#include <time.h>

#include "kernels.h"

enum { HEIGHT = 224, WIDTH = 224, CODES = 64 * 56 * 56, CALLS = 1000 };

static uint8_t image[HEIGHT][WIDTH][3], branch[CODES], trunk[CODES];
static int8_t planes[3][HEIGHT][WIDTH];

static double microseconds_each(clock_t start) { return 1e6 * (double)(clock() - start) / CLOCKS_PER_SEC / CALLS; }

int main(void) {
    const float mean[] = {0.485f, 0.456f, 0.406f}, std[] = {0.229f, 0.224f, 0.225f};
    if (!kernels_target()) {
        fputs("no build suits this CPU\n", stderr);
        return 1;
    }
    printf("running the build for %s\n", kernels_target());

    image[0][0][0] = 255, image[0][0][1] = 128;
    clock_t start = clock();
    for (int i = 0; i < CALLS; i++)
        if (kernels_preprocess(**image, mean, std, **planes, HEIGHT, WIDTH) != KERNELS_OK) return 1;
    printf("preprocess: 255 128 0 -> %d %d %d, in %.1f us\n", planes[0][0][0], planes[1][0][0], planes[2][0][0],
           microseconds_each(start));

    start = clock();
    for (int i = 0; i < CALLS; i++) {
        trunk[0] = 200, branch[0] = 150;
        if (kernels_residual_add(trunk, branch, trunk, CODES) != KERNELS_OK) return 1;
    }
    printf("residual_add: 200 + 150 -> %d, in %.1f us\n", trunk[0], microseconds_each(start));
    return 0;
}
