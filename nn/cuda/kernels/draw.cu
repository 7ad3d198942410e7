// Frames from draw lists, as graph.Scene describes them.
#include "common.h"

// Pictures are named by their place in a table of assets, in which 0 is none.
struct Layer {
  int pixels, columns, rows;
};

struct Blit {
  int texels, width, height, x0, y0, x1, y1, u, ux, uy, v, vx, vy;
};

// A Scene is followed by its layers, and they by its blits.
struct Scene {
  int layers, blits;
  unsigned open[32];
};

INLINE int blend(int top, int under, int alpha) {
  int t = under * (255 - alpha);
  return (top + ((t + (t >> 8) + 128) >> 8)) & 255;
}

// draw has a thread for each pixel of frame blockIdx.y. lists starts with the
// place in it of each frame's scene.
KERNEL(draw, THREADS, float *out, const int *lists, const unsigned char *const *assets, int height, int width) {
  EACH(pixel, height * width);
  int x = (int)pixel % width, y = (int)pixel / width, r = 0, g = 0, b = 0;
  const Scene *scene = (const Scene *)(lists + lists[blockIdx.y]);
  const Layer *layer = (const Layer *)(scene + 1);
  for (int i = 0; i < scene->layers; i++, layer++) {
    if (layer->rows && scene->open[assets[layer->rows][y]] >> assets[layer->columns][x] & 1) continue;
    const unsigned char *rgb = assets[layer->pixels] + 3 * pixel;
    r = rgb[0], g = rgb[1], b = rgb[2];
  }
  const Blit *blit = (const Blit *)layer;
  for (int i = 0; i < scene->blits; i++, blit++) {
    if (y < blit->y0 || y >= blit->y1 || x < blit->x0 || x >= blit->x1) continue;
    int dx = x - blit->x0, dy = y - blit->y0;
    int u = min(max((blit->u + dx * blit->ux + dy * blit->uy) >> 16, 0), blit->width - 1);
    int v = min(max((blit->v + dx * blit->vx + dy * blit->vy) >> 16, 0), blit->height - 1);
    const unsigned char *t = assets[blit->texels] + 4 * (v * blit->width + u);
    r = blend(t[0], r, t[3]), g = blend(t[1], g, t[3]), b = blend(t[2], b, t[3]);
  }
  out += 3 * ((Size)blockIdx.y * height * width + pixel);
  out[0] = r / 255.0f, out[1] = g / 255.0f, out[2] = b / 255.0f;
}
