/* Prepares an image of any size for a quantized network, and adds a residual in place. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "kernels.h"

enum { SIDE = 224, CODES = 64 * 56 * 56, CALLS = 100 };

static uint8_t branch[CODES], trunk[CODES];
static int8_t planes[3][SIDE][SIDE];

static double microseconds_each(clock_t start) { return 1e6 * (double)(clock() - start) / CLOCKS_PER_SEC / CALLS; }

/* An orange image to 224 x 224 codes. The kernel works out the weights of the resize. */
static int preprocess(int64_t height, int64_t width) {
    const float mean[] = {0.485f, 0.456f, 0.406f}, std[] = {0.229f, 0.224f, 0.225f};
    const uint8_t orange[] = {255, 128, 0};
    uint8_t *image = malloc((size_t)(height * width * 3));
    void *scratch = malloc((size_t)kernels_preprocess_scratch_bytes(height, width));
    int failed = !image || !scratch;
    for (int64_t i = 0; !failed && i < height * width * 3; i++) image[i] = orange[i % 3];

    clock_t start = clock();
    for (int i = 0; !failed && i < CALLS; i++)
        failed = kernels_preprocess(image, mean, std, **planes, height, width, scratch) != KERNELS_OK;
    if (!failed)
        printf("preprocess, %d x %d: 255 128 0 -> %d %d %d, in %.1f us\n", (int)height, (int)width, planes[0][0][0],
               planes[1][0][0], planes[2][0][0], microseconds_each(start));
    free(image);
    free(scratch);
    return failed;
}

int main(void) {
    if (!kernels_target()) {
        fputs("no build suits this CPU\n", stderr);
        return 1;
    }
    printf("running the build for %s\n", kernels_target());

    if (preprocess(1080, 1920) || preprocess(640, 427)) return 1;

    clock_t start = clock();
    for (int i = 0; i < CALLS; i++) {
        trunk[0] = 200, branch[0] = 150;
        if (kernels_residual_add(trunk, branch, trunk, CODES) != KERNELS_OK) return 1;
    }
    printf("residual_add: 200 + 150 -> %d, in %.1f us\n", trunk[0], microseconds_each(start));
    return 0;
}
