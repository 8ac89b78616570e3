/* Which PyTorch is running, 2.10 being 210; 0 for none. Some draws differ between versions. */
#ifndef GG_VERSION_H
#define GG_VERSION_H

int gg_torch_version(void);
void gg_set_torch_version(int version);

#endif
