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
{"*tf_efficientnetv2_b0.in1k",
 192, 0.875, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*tf_efficientnetv2_b1.in1k",
 192, 0.882, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*tf_efficientnetv2_b2.in1k",
 208, 0.89, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"tf_efficientnet_b0.ap_in1k *tf_efficientnet_lite0.in1k",
 224, 0.875, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*tf_mobilenetv3_large_075.in1k *tf_mobilenetv3_large_100.in1k "
 "*tf_mobilenetv3_large_minimal_100.in1k *tf_mobilenetv3_small_075.in1k "
 "*tf_mobilenetv3_small_100.in1k *tf_mobilenetv3_small_minimal_100.in1k",
 224, 0.875, Colours::kHalf, Preprocessing::Interpolation::kBilinear, Preprocessing::Fit::kCrop},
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
 " convnextv2_tiny.fcmae *efficientnet_b0.ra_in1k efficientnet_b1.ft_in1k "
 "*efficientnet_lite0.ra_in1k *mobilenetv2_035.untrained *mobilenetv2_050.lamb_in1k "
 "*mobilenetv2_075.untrained *mobilenetv2_100.ra_in1k *mobilenetv2_110d.ra_in1k "
 "*mobilenetv2_120d.ra_in1k *mobilenetv2_140.ra_in1k *mobilenetv3_large_100.ra_in1k "
 "*mobilenetv3_rw.rmsp_in1k *mobilenetv3_small_050.lamb_in1k *mobilenetv3_small_075.lamb_in1k "
 "*mobilenetv3_small_100.lamb_in1k resnet18.gluon_in1k *resnet18d.ra2_in1k *resnet26.bt_in1k "
 "*resnet26d.bt_in1k resnet34.bt_in1k resnet34.gluon_in1k *resnet34d.ra2_in1k resnet50.ram_in1k "
 "resnet50.am_in1k resnet50.ra_in1k resnet50.bt_in1k resnet50.gluon_in1k *resnet50c.gluon_in1k "
 "*resnet50d.ra2_in1k resnet50d.gluon_in1k *resnet50s.gluon_in1k *resnet50t.untrained "
 "resnet101.gluon_in1k *resnet101c.gluon_in1k resnet101d.gluon_in1k *resnet101s.gluon_in1k "
 "resnet152.gluon_in1k *resnet152c.gluon_in1k resnet152d.gluon_in1k *resnet152s.gluon_in1k "
 "*resnet200.untrained resnext50_32x4d.ra_in1k resnext50_32x4d.gluon_in1k "
 "*resnext50d_32x4d.bt_in1k resnext101_32x4d.untrained resnext101_32x4d.gluon_in1k "
 "resnext101_64x4d.gluon_in1k *tf_efficientnet_b0.ns_jft_in1k tf_efficientnet_b0.aa_in1k "
 "tf_efficientnet_b0.in1k *wide_resnet50_2.racm_in1k",
 224, 0.875, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*mobilenetv3_large_075.untrained resnet18.tv_in1k resnet18.fb_ssl_yfcc100m_ft_in1k "
 "resnet18.fb_swsl_ig1b_ft_in1k resnet34.tv_in1k resnet50.tv_in1k "
 "resnet50.fb_ssl_yfcc100m_ft_in1k resnet50.fb_swsl_ig1b_ft_in1k resnet101.tv_in1k "
 "resnet152.tv_in1k resnext50_32x4d.tv_in1k resnext50_32x4d.fb_ssl_yfcc100m_ft_in1k "
 "resnext50_32x4d.fb_swsl_ig1b_ft_in1k *resnext101_32x4d.fb_ssl_yfcc100m_ft_in1k "
 "resnext101_32x4d.fb_swsl_ig1b_ft_in1k *resnext101_32x8d.tv_in1k "
 "resnext101_32x8d.fb_wsl_ig1b_ft_in1k resnext101_32x8d.fb_ssl_yfcc100m_ft_in1k "
 "resnext101_32x8d.fb_swsl_ig1b_ft_in1k *resnext101_32x16d.fb_wsl_ig1b_ft_in1k "
 "resnext101_32x16d.fb_ssl_yfcc100m_ft_in1k resnext101_32x16d.fb_swsl_ig1b_ft_in1k "
 "*resnext101_32x32d.fb_wsl_ig1b_ft_in1k resnext101_64x4d.tv_in1k wide_resnet50_2.tv_in1k "
 "*wide_resnet101_2.tv_in1k",
 224, 0.875, Colours::kImageNet, Preprocessing::Interpolation::kBilinear, Preprocessing::Fit::kCrop},
{"mobilenetv3_large_100.miil_in21k_ft_in1k mobilenetv3_large_100.miil_in21k",
 224, 0.875, Colours::kPlain, Preprocessing::Interpolation::kBilinear, Preprocessing::Fit::kCrop},
{"vit_base_patch16_clip_224.openai_ft_in1k vit_base_patch16_clip_224.laion2b_ft_in12k "
 "vit_base_patch16_clip_224.openai_ft_in12k vit_base_patch16_clip_224.openai "
 "vit_base_patch16_clip_quickgelu_224.openai *vit_base_patch32_clip_224.laion2b_ft_in12k_in1k "
 "vit_base_patch32_clip_224.openai_ft_in12k_in1k vit_base_patch32_clip_224.laion2b_ft_in1k "
 "vit_base_patch32_clip_224.openai_ft_in1k vit_base_patch32_clip_224.laion2b "
 "vit_base_patch32_clip_224.laion400m_e32 vit_base_patch32_clip_224.openai "
 "*vit_base_patch32_clip_quickgelu_224.laion400m_e32 vit_base_patch32_clip_quickgelu_224.openai "
 "*vit_betwixt_patch32_clip_224.tinyclip_laion400m *vit_medium_patch16_clip_224.tinyclip_yfcc15m"
 " *vit_medium_patch32_clip_224.tinyclip_laion400m *vit_xsmall_patch16_clip_224.tinyclip_yfcc15m",
 224, 0.9, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"efficientnet_b0.ra4_e3600_r224_in1k resnet18d.ra4_e3600_r224_in1k resnet34.ra4_e3600_r224_in1k"
 " *vit_base_patch8_224.augreg2_in21k_ft_in1k vit_base_patch8_224.augreg_in21k_ft_in1k "
 "vit_base_patch8_224.augreg_in21k *vit_base_patch16_224.augreg2_in21k_ft_in1k "
 "vit_base_patch16_224.augreg_in21k_ft_in1k vit_base_patch16_224.orig_in21k_ft_in1k "
 "vit_base_patch16_224.augreg_in1k vit_base_patch16_224.orig_in21k "
 "vit_base_patch16_224.augreg_in21k vit_base_patch16_224.sam_in1k "
 "*vit_base_patch16_siglip_224.v2_webli vit_base_patch16_siglip_224.webli "
 "*vit_base_patch16_siglip_gap_224.v2_webli vit_base_patch16_siglip_gap_224.webli "
 "*vit_base_patch32_224.augreg_in21k_ft_in1k vit_base_patch32_224.augreg_in1k "
 "vit_base_patch32_224.orig_in21k vit_base_patch32_224.augreg_in21k "
 "vit_base_patch32_224.sam_in1k *vit_giant_patch14_224.untrained "
 "*vit_gigantic_patch14_224.untrained *vit_huge_patch14_224.orig_in21k "
 "vit_huge_patch14_224.untrained *vit_large_patch14_224.untrained "
 "*vit_large_patch16_224.augreg_in21k_ft_in1k vit_large_patch16_224.orig_in21k "
 "vit_large_patch16_224.augreg_in21k *vit_large_patch32_224.orig_in21k "
 "*vit_small_patch16_224.augreg_in21k_ft_in1k vit_small_patch16_224.augreg_in1k "
 "vit_small_patch16_224.augreg_in21k *vit_small_patch32_224.augreg_in21k_ft_in1k "
 "vit_small_patch32_224.augreg_in21k *vit_so400m_patch14_siglip_224.v2_webli "
 "vit_so400m_patch14_siglip_224.webli *vit_so400m_patch14_siglip_gap_224.v2_webli "
 "vit_so400m_patch14_siglip_gap_224.webli vit_so400m_patch14_siglip_gap_224.pali_mix "
 "vit_so400m_patch14_siglip_gap_224.pali_pt vit_so400m_patch14_siglip_gap_224.pali2_3b_pt "
 "vit_so400m_patch14_siglip_gap_224.pali2_10b_pt *vit_tiny_patch16_224.augreg_in21k_ft_in1k "
 "vit_tiny_patch16_224.augreg_in21k",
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
{"*vit_base_patch16_clip_224.laion2b_ft_in12k_in1k "
 "vit_base_patch16_clip_224.openai_ft_in12k_in1k",
 224, 0.95, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"mobilenetv3_large_100.ra4_e3600_r224_in1k resnet50d.ra4_e3600_r224_in1k",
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
{"vit_base_patch16_clip_224.laion2b_ft_in1k vit_base_patch16_clip_224.laion2b "
 "vit_base_patch16_clip_224.laion400m_e32 vit_base_patch16_clip_224.datacompxl "
 "vit_base_patch16_clip_224.dfn2b vit_base_patch16_clip_224.metaclip_2pt5b "
 "vit_base_patch16_clip_224.metaclip_400m *vit_base_patch16_clip_quickgelu_224.metaclip_2pt5b "
 "vit_base_patch16_clip_quickgelu_224.metaclip_400m vit_base_patch32_clip_224.datacompxl "
 "vit_base_patch32_clip_224.metaclip_2pt5b vit_base_patch32_clip_224.metaclip_400m "
 "vit_base_patch32_clip_quickgelu_224.metaclip_2pt5b "
 "vit_base_patch32_clip_quickgelu_224.metaclip_400m *vit_giant_patch14_clip_224.laion2b "
 "*vit_gigantic_patch14_clip_224.laion2b vit_gigantic_patch14_clip_224.metaclip2_worldwide "
 "vit_gigantic_patch14_clip_224.metaclip_2pt5b "
 "*vit_gigantic_patch14_clip_quickgelu_224.metaclip_2pt5b "
 "*vit_huge_patch14_clip_224.laion2b_ft_in12k_in1k vit_huge_patch14_clip_224.laion2b_ft_in1k "
 "vit_huge_patch14_clip_224.laion2b_ft_in12k vit_huge_patch14_clip_224.laion2b "
 "vit_huge_patch14_clip_224.dfn5b vit_huge_patch14_clip_224.metaclip2_worldwide "
 "vit_huge_patch14_clip_224.metaclip_2pt5b vit_huge_patch14_clip_224.metaclip_altogether "
 "*vit_huge_patch14_clip_quickgelu_224.dfn5b "
 "vit_huge_patch14_clip_quickgelu_224.metaclip2_worldwide "
 "vit_huge_patch14_clip_quickgelu_224.metaclip_2pt5b "
 "vit_large_patch14_clip_224.openai_ft_in12k_in1k vit_large_patch14_clip_224.openai_ft_in1k "
 "vit_large_patch14_clip_224.openai_ft_in12k vit_large_patch14_clip_224.laion400m_e32 "
 "vit_large_patch14_clip_224.datacompxl vit_large_patch14_clip_224.dfn2b_s39b "
 "vit_large_patch14_clip_224.dfn2b vit_large_patch14_clip_224.metaclip_2pt5b "
 "vit_large_patch14_clip_224.metaclip_400m vit_large_patch14_clip_224.openai "
 "vit_large_patch14_clip_224.apple_mclip2_dfndr2b *vit_large_patch14_clip_quickgelu_224.dfn2b "
 "vit_large_patch14_clip_quickgelu_224.metaclip_2pt5b "
 "vit_large_patch14_clip_quickgelu_224.metaclip_400m vit_large_patch14_clip_quickgelu_224.openai",
 224, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*vit_large_patch14_clip_224.laion2b_ft_in12k_in1k vit_large_patch14_clip_224.laion2b_ft_in1k "
 "vit_large_patch14_clip_224.laion2b_ft_in12k vit_large_patch14_clip_224.laion2b",
 224, 1, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnext_base.dinov3_lvd1689m convnext_large.dinov3_lvd1689m convnext_small.dinov3_lvd1689m "
 "convnext_tiny.dinov3_lvd1689m deit3_base_patch16_224.fb_in22k_ft_in1k "
 "deit3_huge_patch14_224.fb_in22k_ft_in1k deit3_large_patch16_224.fb_in22k_ft_in1k "
 "deit3_medium_patch16_224.fb_in22k_ft_in1k deit3_small_patch16_224.fb_in22k_ft_in1k "
 "*efficientnetv2_rw_t.ra2_in1k",
 224, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"tf_efficientnet_b1.ap_in1k *tf_efficientnet_lite1.in1k",
 240, 0.882, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnet_lite1.untrained *tf_efficientnet_b1.ns_jft_in1k tf_efficientnet_b1.aa_in1k "
 "tf_efficientnet_b1.in1k",
 240, 0.882, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnet_b1.ra4_e3600_r240_in1k",
 240, 0.9, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*tf_efficientnetv2_b3.in21k_ft_in1k",
 240, 0.9, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretchCrop},
{"tf_efficientnetv2_b3.in21k",
 240, 0.904, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"tf_efficientnetv2_b3.in1k",
 240, 0.904, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*vit_base_patch16_plus_clip_240.laion400m_e32",
 240, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnet_b2.ra_in1k",
 256, 0.875, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*vit_base_patch16_siglip_256.v2_webli vit_base_patch16_siglip_256.webli "
 "vit_base_patch16_siglip_256.webli_i18n *vit_base_patch16_siglip_gap_256.v2_webli "
 "vit_base_patch16_siglip_gap_256.webli vit_base_patch16_siglip_gap_256.webli_i18n "
 "*vit_base_patch32_siglip_256.v2_webli *vit_base_patch32_siglip_gap_256.v2_webli "
 "*vit_giantopt_patch16_siglip_256.v2_webli *vit_giantopt_patch16_siglip_gap_256.v2_webli "
 "*vit_large_patch16_siglip_256.v2_webli vit_large_patch16_siglip_256.webli "
 "*vit_large_patch16_siglip_gap_256.v2_webli vit_large_patch16_siglip_gap_256.webli "
 "*vit_so400m_patch16_siglip_256.v2_webli vit_so400m_patch16_siglip_256.webli_i18n "
 "*vit_so400m_patch16_siglip_gap_256.v2_webli vit_so400m_patch16_siglip_gap_256.webli_i18n",
 256, 0.9, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*resnet26t.ra2_in1k",
 256, 0.94, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*mobilenetv3_large_150d.ra4_e3600_r256_in1k",
 256, 0.95, Colours::kHalf, Preprocessing::Interpolation::kBilinear, Preprocessing::Fit::kCrop},
{"*resnet101d.ra2_in1k *resnet152d.ra2_in1k *resnet200d.ra2_in1k",
 256, 0.95, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnext_base.clip_laion2b_augreg_ft_in12k_in1k convnext_base.clip_laion2b_augreg_ft_in1k "
 "convnext_base.clip_laion2b_augreg_ft_in12k convnext_base.clip_laion2b "
 "convnext_base.clip_laion2b_augreg convnext_base.clip_laiona "
 "convnext_large_mlp.clip_laion2b_augreg_ft_in1k convnext_large_mlp.clip_laion2b_augreg "
 "*convnext_xxlarge.clip_laion2b_soup_ft_in1k convnext_xxlarge.clip_laion2b_soup_ft_in12k "
 "convnext_xxlarge.clip_laion2b_soup convnext_xxlarge.clip_laion2b_rewind "
 "*vit_base_patch32_clip_256.datacompxl",
 256, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*vit_7b_patch16_dinov3.lvd1689m *vit_base_patch16_dinov3.lvd1689m "
 "*vit_base_patch16_dinov3_qkvb.lvd1689m *vit_huge_plus_patch16_dinov3.lvd1689m "
 "*vit_huge_plus_patch16_dinov3_qkvb.lvd1689m *vit_large_patch16_dinov3.lvd1689m "
 "*vit_large_patch16_dinov3_qkvb.lvd1689m *vit_small_patch16_dinov3.lvd1689m "
 "*vit_small_patch16_dinov3_qkvb.lvd1689m *vit_small_plus_patch16_dinov3.lvd1689m "
 "*vit_small_plus_patch16_dinov3_qkvb.lvd1689m",
 256, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"vit_7b_patch16_dinov3.sat493m vit_large_patch16_dinov3.sat493m "
 "vit_large_patch16_dinov3_qkvb.sat493m",
 256, 1, Colours::kSatellite, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"tf_efficientnet_b2.ap_in1k *tf_efficientnet_lite2.in1k",
 260, 0.89, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnet_lite2.untrained *tf_efficientnet_b2.ns_jft_in1k tf_efficientnet_b2.aa_in1k "
 "tf_efficientnet_b2.in1k",
 260, 0.89, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnet_b3.ra2_in1k",
 288, 0.875, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnetv2_rw_s.ra2_in1k *efficientnetv2_s.untrained",
 288, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"tf_efficientnet_b3.ap_in1k",
 300, 0.904, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*tf_efficientnet_lite3.in1k",
 300, 0.904, Colours::kHalf, Preprocessing::Interpolation::kBilinear, Preprocessing::Fit::kCrop},
{"*efficientnet_lite3.untrained *tf_efficientnet_b3.ns_jft_in1k tf_efficientnet_b3.aa_in1k "
 "tf_efficientnet_b3.in1k",
 300, 0.904, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*tf_efficientnetv2_s.in21k_ft_in1k tf_efficientnetv2_s.in1k tf_efficientnetv2_s.in21k",
 300, 1, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnet_b4.ra2_in1k",
 320, 0.875, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnext_base.clip_laiona_320 convnext_base.clip_laiona_augreg_320 "
 "*convnext_large_mlp.clip_laion2b_soup_ft_in12k_in1k_320 "
 "convnext_large_mlp.clip_laion2b_soup_ft_in12k_320 convnext_large_mlp.clip_laion2b_ft_320 "
 "convnext_large_mlp.clip_laion2b_ft_soup_320",
 320, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnetv2_m.untrained *efficientnetv2_rw_m.agc_in1k",
 320, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"vit_large_patch14_clip_336.openai *vit_large_patch14_clip_quickgelu_336.openai",
 336, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*vit_huge_patch14_clip_336.laion2b_ft_in12k_in1k vit_huge_patch14_clip_336.laion2b_ft_in1k "
 "vit_large_patch14_clip_336.openai_ft_in12k_in1k",
 336, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretch},
{"*vit_large_patch14_clip_336.laion2b_ft_in12k_in1k vit_large_patch14_clip_336.laion2b_ft_in1k",
 336, 1, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretch},
{"*vit_so400m_patch14_siglip_378.v2_webli vit_so400m_patch14_siglip_378.webli "
 "*vit_so400m_patch14_siglip_gap_378.v2_webli",
 378, 0.9, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*vit_huge_patch14_clip_378.dfn5b *vit_huge_patch14_clip_quickgelu_378.dfn5b",
 378, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*vit_gigantic_patch14_clip_378.metaclip2_worldwide "
 "vit_huge_patch14_clip_378.metaclip2_worldwide",
 378, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretch},
{"vit_so400m_patch14_siglip_gap_378.webli",
 378, 1, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"vit_so400m_patch14_siglip_378.webli_ft_in1k vit_so400m_patch14_siglip_gap_378.webli_ft_in1k",
 378, 1, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretch},
{"*tf_efficientnet_lite4.in1k",
 380, 0.92, Colours::kHalf, Preprocessing::Interpolation::kBilinear, Preprocessing::Fit::kCrop},
{"tf_efficientnet_b4.ap_in1k",
 380, 0.922, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnet_lite4.untrained *tf_efficientnet_b4.ns_jft_in1k tf_efficientnet_b4.aa_in1k "
 "tf_efficientnet_b4.in1k",
 380, 0.922, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*vit_base_patch16_siglip_384.v2_webli vit_base_patch16_siglip_384.webli "
 "*vit_base_patch16_siglip_gap_384.v2_webli vit_base_patch16_siglip_gap_384.webli "
 "*vit_giantopt_patch16_siglip_384.v2_webli *vit_giantopt_patch16_siglip_gap_384.v2_webli "
 "*vit_large_patch16_siglip_384.v2_webli vit_large_patch16_siglip_384.webli "
 "*vit_large_patch16_siglip_gap_384.v2_webli vit_large_patch16_siglip_gap_384.webli "
 "*vit_so400m_patch14_siglip_384.webli *vit_so400m_patch16_siglip_384.v2_webli "
 "*vit_so400m_patch16_siglip_gap_384.v2_webli",
 384, 0.9, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"vit_base_patch16_clip_384.openai_ft_in12k_in1k vit_base_patch32_clip_384.openai_ft_in12k_in1k",
 384, 0.95, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretchCrop},
{"convnext_base.clip_laiona_augreg_ft_in1k_384 *vit_base_patch32_clip_384.laion2b_ft_in12k_in1k",
 384, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnext_base.clip_laion2b_augreg_ft_in12k_in1k_384 "
 "convnext_large_mlp.clip_laion2b_soup_ft_in12k_in1k_384 "
 "convnext_large_mlp.clip_laion2b_augreg_ft_in1k_384 "
 "convnext_large_mlp.clip_laion2b_augreg_ft_in12k_384 "
 "convnext_large_mlp.clip_laion2b_soup_ft_in12k_384 "
 "*vit_base_patch16_clip_384.laion2b_ft_in12k_in1k vit_base_patch16_clip_384.laion2b_ft_in1k "
 "vit_base_patch16_clip_384.openai_ft_in1k",
 384, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretch},
{"*vit_base_patch16_384.augreg_in21k_ft_in1k vit_base_patch16_384.orig_in21k_ft_in1k "
 "vit_base_patch16_384.augreg_in1k *vit_base_patch32_384.augreg_in21k_ft_in1k "
 "vit_base_patch32_384.augreg_in1k *vit_large_patch16_384.augreg_in21k_ft_in1k "
 "*vit_large_patch32_384.orig_in21k_ft_in1k *vit_small_patch16_384.augreg_in21k_ft_in1k "
 "vit_small_patch16_384.augreg_in1k *vit_small_patch32_384.augreg_in21k_ft_in1k "
 "*vit_so400m_patch14_siglip_gap_384.webli *vit_tiny_patch16_384.augreg_in21k_ft_in1k",
 384, 1, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*tf_efficientnetv2_l.in21k_ft_in1k tf_efficientnetv2_l.in1k tf_efficientnetv2_l.in21k "
 "*tf_efficientnetv2_m.in21k_ft_in1k tf_efficientnetv2_m.in1k tf_efficientnetv2_m.in21k "
 "*tf_efficientnetv2_xl.in21k_ft_in1k tf_efficientnetv2_xl.in21k",
 384, 1, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretch},
{"convnext_nano.r384_in12k_ft_in1k convnext_nano.r384_in12k convnext_nano.r384_ad_in12k "
 "*deit3_base_patch16_384.fb_in1k deit3_base_patch16_384.fb_in22k_ft_in1k "
 "*deit3_large_patch16_384.fb_in1k deit3_large_patch16_384.fb_in22k_ft_in1k "
 "*deit3_small_patch16_384.fb_in1k deit3_small_patch16_384.fb_in22k_ft_in1k "
 "*deit_base_distilled_patch16_384.fb_in1k *deit_base_patch16_384.fb_in1k "
 "*efficientnetv2_l.untrained *efficientnetv2_xl.untrained",
 384, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnext_base.fb_in22k_ft_in1k_384 convnext_large.fb_in22k_ft_in1k_384 "
 "convnext_small.in12k_ft_in1k_384 convnext_small.fb_in22k_ft_in1k_384 "
 "convnext_tiny.in12k_ft_in1k_384 convnext_tiny.fb_in22k_ft_in1k_384 "
 "convnext_xlarge.fb_in22k_ft_in1k_384 convnextv2_base.fcmae_ft_in22k_in1k_384 "
 "*convnextv2_huge.fcmae_ft_in22k_in1k_384 convnextv2_large.fcmae_ft_in22k_in1k_384 "
 "convnextv2_nano.fcmae_ft_in22k_in1k_384 convnextv2_tiny.fcmae_ft_in22k_in1k_384",
 384, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretch},
{"efficientnet_b5.sw_in12k",
 416, 0.95, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*vit_base_patch32_clip_448.laion2b_ft_in12k_in1k",
 448, 1, Colours::kClip, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*vit_so400m_patch14_siglip_gap_448.pali_mix vit_so400m_patch14_siglip_gap_448.pali_pt "
 "vit_so400m_patch14_siglip_gap_448.pali_refcoco_seg "
 "vit_so400m_patch14_siglip_gap_448.pali_ocrvqa vit_so400m_patch14_siglip_gap_448.pali2_3b_pt "
 "vit_so400m_patch14_siglip_gap_448.pali2_10b_pt "
 "vit_so400m_patch14_siglip_gap_448.pali2_3b_docci "
 "vit_so400m_patch14_siglip_gap_448.pali2_10b_docci",
 448, 1, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnet_b5.sw_in12k_ft_in1k",
 448, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretch},
{"tf_efficientnet_b5.ap_in1k",
 456, 0.934, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*tf_efficientnet_b5.ns_jft_in1k tf_efficientnet_b5.ra_in1k tf_efficientnet_b5.aa_in1k "
 "tf_efficientnet_b5.in1k",
 456, 0.934, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*tf_efficientnet_l2.ns_jft_in1k_475",
 475, 0.936, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*vit_base_patch16_siglip_512.v2_webli vit_base_patch16_siglip_512.webli "
 "*vit_base_patch16_siglip_gap_512.v2_webli vit_base_patch16_siglip_gap_512.webli "
 "*vit_large_patch16_siglip_512.v2_webli *vit_large_patch16_siglip_gap_512.v2_webli "
 "*vit_so400m_patch16_siglip_512.v2_webli *vit_so400m_patch16_siglip_gap_512.v2_webli",
 512, 0.9, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"convnextv2_huge.fcmae_ft_in22k_in1k_512",
 512, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kStretch},
{"*vit_base_patch14_dinov2.lvd142m *vit_base_patch14_reg4_dinov2.lvd142m "
 "*vit_giant_patch14_dinov2.lvd142m *vit_giant_patch14_reg4_dinov2.lvd142m "
 "*vit_large_patch14_dinov2.lvd142m *vit_large_patch14_reg4_dinov2.lvd142m "
 "*vit_small_patch14_dinov2.lvd142m *vit_small_patch14_reg4_dinov2.lvd142m",
 518, 1, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"tf_efficientnet_b6.ap_in1k",
 528, 0.942, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnet_b6.untrained *tf_efficientnet_b6.ns_jft_in1k tf_efficientnet_b6.aa_in1k",
 528, 0.942, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"tf_efficientnet_b7.ap_in1k",
 600, 0.949, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnet_b7.untrained *tf_efficientnet_b7.ns_jft_in1k tf_efficientnet_b7.ra_in1k "
 "tf_efficientnet_b7.aa_in1k",
 600, 0.949, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*tf_efficientnet_b8.ap_in1k",
 672, 0.954, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnet_b8.untrained tf_efficientnet_b8.ra_in1k",
 672, 0.954, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"tf_efficientnet_l2.ns_jft_in1k",
 800, 0.96, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*efficientnet_l2.untrained",
 800, 0.961, Colours::kImageNet, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
{"*vit_so400m_patch14_siglip_gap_896.pali_pt vit_so400m_patch14_siglip_gap_896.pali_refcoco_seg "
 "vit_so400m_patch14_siglip_gap_896.pali_ocrvqa vit_so400m_patch14_siglip_gap_896.pali2_3b_pt "
 "vit_so400m_patch14_siglip_gap_896.pali2_10b_pt",
 896, 1, Colours::kHalf, Preprocessing::Interpolation::kBicubic, Preprocessing::Fit::kCrop},
