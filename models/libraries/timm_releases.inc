// Written by tools/references/catalogue.py. Rows of Releases in families/family.h.
// clang-format off
{"resnet18.a3_in1k resnet34.a3_in1k resnet50.a3_in1k resnet50d.a3_in1k resnet101.a3_in1k "
 "resnet152.a3_in1k resnext50_32x4d.a3_in1k",
 160, 0.95, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*resnet10t.c3_in1k *resnet14t.c3_in1k",
 176, 0.875, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"resnet50.tv2_in1k resnet101.tv2_in1k resnet152.tv2_in1k resnext50_32x4d.tv2_in1k "
 "resnext101_32x8d.tv2_in1k wide_resnet50_2.tv2_in1k wide_resnet101_2.tv2_in1k",
 176, 0.875, Colours::kImageNet, Preprocessing::Interpolation::kBilinear, Preprocessing::Fit::kCrop},
{"resnet50.a1h_in1k",
 176, 0.9, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*convnext_atto.d2_in1k *convnext_atto_ols.a2_in1k *convnext_base.fb_in22k_ft_in1k "
 "convnext_base.fb_in1k convnext_base.fb_in22k *convnext_femto.d1_in1k "
 "*convnext_femto_ols.d1_in1k *convnext_large.fb_in22k_ft_in1k convnext_large.fb_in1k "
 "convnext_large.fb_in22k *convnext_pico.d1_in1k convnext_small.fb_in22k_ft_in1k "
 "convnext_small.fb_in1k convnext_small.fb_in22k convnext_tiny.fb_in22k_ft_in1k "
 "convnext_tiny.fb_in1k convnext_tiny.fb_in22k *convnext_xlarge.fb_in22k_ft_in1k "
 "convnext_xlarge.fb_in22k *convnextv2_atto.fcmae_ft_in1k convnextv2_atto.fcmae "
 "*convnextv2_base.fcmae_ft_in22k_in1k convnextv2_base.fcmae_ft_in1k convnextv2_base.fcmae "
 "*convnextv2_femto.fcmae_ft_in1k convnextv2_femto.fcmae convnextv2_huge.fcmae_ft_in1k "
 "convnextv2_huge.fcmae *convnextv2_large.fcmae_ft_in22k_in1k convnextv2_large.fcmae_ft_in1k "
 "convnextv2_large.fcmae *convnextv2_nano.fcmae_ft_in22k_in1k convnextv2_nano.fcmae_ft_in1k "
 "convnextv2_nano.fcmae *convnextv2_pico.fcmae_ft_in1k convnextv2_pico.fcmae "
 "*convnextv2_small.untrained *convnextv2_tiny.fcmae_ft_in22k_in1k convnextv2_tiny.fcmae_ft_in1k"
 " convnextv2_tiny.fcmae resnet18.gluon_in1k *resnet18d.ra2_in1k *resnet26.bt_in1k "
 "*resnet26d.bt_in1k resnet34.bt_in1k resnet34.gluon_in1k *resnet34d.ra2_in1k resnet50.ram_in1k "
 "resnet50.am_in1k resnet50.ra_in1k resnet50.bt_in1k resnet50.gluon_in1k *resnet50c.gluon_in1k "
 "*resnet50d.ra2_in1k resnet50d.gluon_in1k *resnet50s.gluon_in1k *resnet50t.untrained "
 "resnet101.gluon_in1k *resnet101c.gluon_in1k resnet101d.gluon_in1k *resnet101s.gluon_in1k "
 "resnet152.gluon_in1k *resnet152c.gluon_in1k resnet152d.gluon_in1k *resnet152s.gluon_in1k "
 "*resnet200.untrained resnext50_32x4d.ra_in1k resnext50_32x4d.gluon_in1k "
 "*resnext50d_32x4d.bt_in1k resnext101_32x4d.untrained resnext101_32x4d.gluon_in1k "
 "resnext101_64x4d.gluon_in1k *wide_resnet50_2.racm_in1k",
 224, 0.875, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"resnet18.tv_in1k resnet18.fb_ssl_yfcc100m_ft_in1k resnet18.fb_swsl_ig1b_ft_in1k "
 "resnet34.tv_in1k resnet50.tv_in1k resnet50.fb_ssl_yfcc100m_ft_in1k "
 "resnet50.fb_swsl_ig1b_ft_in1k resnet101.tv_in1k resnet152.tv_in1k resnext50_32x4d.tv_in1k "
 "resnext50_32x4d.fb_ssl_yfcc100m_ft_in1k resnext50_32x4d.fb_swsl_ig1b_ft_in1k "
 "*resnext101_32x4d.fb_ssl_yfcc100m_ft_in1k resnext101_32x4d.fb_swsl_ig1b_ft_in1k "
 "*resnext101_32x8d.tv_in1k resnext101_32x8d.fb_wsl_ig1b_ft_in1k "
 "resnext101_32x8d.fb_ssl_yfcc100m_ft_in1k resnext101_32x8d.fb_swsl_ig1b_ft_in1k "
 "*resnext101_32x16d.fb_wsl_ig1b_ft_in1k resnext101_32x16d.fb_ssl_yfcc100m_ft_in1k "
 "resnext101_32x16d.fb_swsl_ig1b_ft_in1k *resnext101_32x32d.fb_wsl_ig1b_ft_in1k "
 "resnext101_64x4d.tv_in1k wide_resnet50_2.tv_in1k *wide_resnet101_2.tv_in1k",
 224, 0.875, Colours::kImageNet, Preprocessing::Interpolation::kBilinear, Preprocessing::Fit::kCrop},
{"resnet18d.ra4_e3600_r224_in1k resnet34.ra4_e3600_r224_in1k "
 "*vit_base_patch8_224.augreg2_in21k_ft_in1k vit_base_patch8_224.augreg_in21k_ft_in1k "
 "vit_base_patch8_224.augreg_in21k *vit_base_patch16_224.augreg2_in21k_ft_in1k "
 "vit_base_patch16_224.augreg_in21k_ft_in1k vit_base_patch16_224.orig_in21k_ft_in1k "
 "vit_base_patch16_224.augreg_in1k vit_base_patch16_224.orig_in21k "
 "vit_base_patch16_224.augreg_in21k vit_base_patch16_224.sam_in1k "
 "*vit_base_patch32_224.augreg_in21k_ft_in1k vit_base_patch32_224.augreg_in1k "
 "vit_base_patch32_224.orig_in21k vit_base_patch32_224.augreg_in21k "
 "vit_base_patch32_224.sam_in1k *vit_huge_patch14_224.orig_in21k vit_huge_patch14_224.untrained "
 "*vit_large_patch14_224.untrained *vit_large_patch16_224.augreg_in21k_ft_in1k "
 "vit_large_patch16_224.orig_in21k vit_large_patch16_224.augreg_in21k "
 "*vit_large_patch32_224.orig_in21k *vit_small_patch16_224.augreg_in21k_ft_in1k "
 "vit_small_patch16_224.augreg_in1k vit_small_patch16_224.augreg_in21k "
 "*vit_small_patch32_224.augreg_in21k_ft_in1k vit_small_patch32_224.augreg_in21k "
 "*vit_tiny_patch16_224.augreg_in21k_ft_in1k vit_tiny_patch16_224.augreg_in21k",
 224, 0.9, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*deit3_base_patch16_224.fb_in1k *deit3_huge_patch14_224.fb_in1k "
 "*deit3_large_patch16_224.fb_in1k *deit3_medium_patch16_224.fb_in1k "
 "*deit3_small_patch16_224.fb_in1k *deit_base_distilled_patch16_224.fb_in1k "
 "*deit_base_patch16_224.fb_in1k *deit_small_distilled_patch16_224.fb_in1k "
 "*deit_small_patch16_224.fb_in1k *deit_tiny_distilled_patch16_224.fb_in1k "
 "*deit_tiny_patch16_224.fb_in1k vit_base_patch8_224.dino vit_base_patch16_224.dino "
 "vit_base_patch16_224.mae vit_huge_patch14_224.mae vit_large_patch16_224.mae "
 "*vit_small_patch8_224.dino vit_small_patch16_224.dino",
 224, 0.9, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"resnet50d.ra4_e3600_r224_in1k",
 224, 0.95, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*convnext_nano.in12k_ft_in1k convnext_nano.d1h_in1k convnext_nano.in12k "
 "*convnext_nano_ols.d1h_in1k *convnext_pico_ols.d1_in1k *convnext_small.in12k_ft_in1k "
 "convnext_small.in12k *convnext_tiny.in12k_ft_in1k convnext_tiny.in12k "
 "*convnext_tiny_hnf.a2h_in1k *resnet18.a1_in1k resnet18.a2_in1k *resnet34.a1_in1k "
 "resnet34.a2_in1k *resnet50.a1_in1k resnet50.a2_in1k resnet50.b1k_in1k resnet50.b2k_in1k "
 "resnet50.c1_in1k resnet50.c2_in1k resnet50.d_in1k resnet50d.a1_in1k resnet50d.a2_in1k "
 "*resnet101.a1h_in1k resnet101.a1_in1k resnet101.a2_in1k *resnet152.a1h_in1k resnet152.a1_in1k "
 "resnet152.a2_in1k *resnext50_32x4d.a1h_in1k resnext50_32x4d.a1_in1k resnext50_32x4d.a2_in1k "
 "*resnext101_64x4d.c1_in1k",
 224, 0.95, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnext_base.dinov3_lvd1689m convnext_large.dinov3_lvd1689m convnext_small.dinov3_lvd1689m "
 "convnext_tiny.dinov3_lvd1689m deit3_base_patch16_224.fb_in22k_ft_in1k "
 "deit3_huge_patch14_224.fb_in22k_ft_in1k deit3_large_patch16_224.fb_in22k_ft_in1k "
 "deit3_medium_patch16_224.fb_in22k_ft_in1k deit3_small_patch16_224.fb_in22k_ft_in1k",
 224, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*resnet26t.ra2_in1k",
 256, 0.94, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*resnet101d.ra2_in1k *resnet152d.ra2_in1k *resnet200d.ra2_in1k",
 256, 0.95, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnext_base.clip_laion2b_augreg_ft_in12k_in1k convnext_base.clip_laion2b_augreg_ft_in1k "
 "convnext_base.clip_laion2b_augreg_ft_in12k convnext_base.clip_laion2b "
 "convnext_base.clip_laion2b_augreg convnext_base.clip_laiona "
 "convnext_large_mlp.clip_laion2b_augreg_ft_in1k convnext_large_mlp.clip_laion2b_augreg "
 "*convnext_xxlarge.clip_laion2b_soup_ft_in1k convnext_xxlarge.clip_laion2b_soup_ft_in12k "
 "convnext_xxlarge.clip_laion2b_soup convnext_xxlarge.clip_laion2b_rewind",
 256, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnext_base.clip_laiona_320 convnext_base.clip_laiona_augreg_320 "
 "*convnext_large_mlp.clip_laion2b_soup_ft_in12k_in1k_320 "
 "convnext_large_mlp.clip_laion2b_soup_ft_in12k_320 convnext_large_mlp.clip_laion2b_ft_320 "
 "convnext_large_mlp.clip_laion2b_ft_soup_320",
 320, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnext_base.clip_laiona_augreg_ft_in1k_384",
 384, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnext_base.clip_laion2b_augreg_ft_in12k_in1k_384 "
 "convnext_large_mlp.clip_laion2b_soup_ft_in12k_in1k_384 "
 "convnext_large_mlp.clip_laion2b_augreg_ft_in1k_384 "
 "convnext_large_mlp.clip_laion2b_augreg_ft_in12k_384 "
 "convnext_large_mlp.clip_laion2b_soup_ft_in12k_384",
 384, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretch},
{"*vit_base_patch16_384.augreg_in21k_ft_in1k vit_base_patch16_384.orig_in21k_ft_in1k "
 "vit_base_patch16_384.augreg_in1k *vit_base_patch32_384.augreg_in21k_ft_in1k "
 "vit_base_patch32_384.augreg_in1k *vit_large_patch16_384.augreg_in21k_ft_in1k "
 "*vit_large_patch32_384.orig_in21k_ft_in1k *vit_small_patch16_384.augreg_in21k_ft_in1k "
 "vit_small_patch16_384.augreg_in1k *vit_small_patch32_384.augreg_in21k_ft_in1k "
 "*vit_tiny_patch16_384.augreg_in21k_ft_in1k",
 384, 1, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnext_nano.r384_in12k_ft_in1k convnext_nano.r384_in12k convnext_nano.r384_ad_in12k "
 "*deit3_base_patch16_384.fb_in1k deit3_base_patch16_384.fb_in22k_ft_in1k "
 "*deit3_large_patch16_384.fb_in1k deit3_large_patch16_384.fb_in22k_ft_in1k "
 "*deit3_small_patch16_384.fb_in1k deit3_small_patch16_384.fb_in22k_ft_in1k "
 "*deit_base_distilled_patch16_384.fb_in1k *deit_base_patch16_384.fb_in1k",
 384, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnext_base.fb_in22k_ft_in1k_384 convnext_large.fb_in22k_ft_in1k_384 "
 "convnext_small.in12k_ft_in1k_384 convnext_small.fb_in22k_ft_in1k_384 "
 "convnext_tiny.in12k_ft_in1k_384 convnext_tiny.fb_in22k_ft_in1k_384 "
 "convnext_xlarge.fb_in22k_ft_in1k_384 convnextv2_base.fcmae_ft_in22k_in1k_384 "
 "*convnextv2_huge.fcmae_ft_in22k_in1k_384 convnextv2_large.fcmae_ft_in22k_in1k_384 "
 "convnextv2_nano.fcmae_ft_in22k_in1k_384 convnextv2_tiny.fcmae_ft_in22k_in1k_384",
 384, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretch},
{"convnextv2_huge.fcmae_ft_in22k_in1k_512",
 512, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretch},
{"*vit_base_patch14_dinov2.lvd142m *vit_base_patch14_reg4_dinov2.lvd142m "
 "*vit_giant_patch14_dinov2.lvd142m *vit_giant_patch14_reg4_dinov2.lvd142m "
 "*vit_large_patch14_dinov2.lvd142m *vit_large_patch14_reg4_dinov2.lvd142m "
 "*vit_small_patch14_dinov2.lvd142m *vit_small_patch14_reg4_dinov2.lvd142m",
 518, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
