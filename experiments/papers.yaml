# The tables and figures of the two papers. Each line is a grid, as `kgf train -m` takes it.

hysae_table2:  # mixed arity
  - model=hysae_i,hysae_e,rae,nalp,hype,hsimple,ram,s2s,hypermln,tnalp_plus,poskhg,enhance,reale,rd_mpnn,hyconve
    dataset=fb_auto,jf17k,wikipeople

hysae_table3:  # fixed arity
  - model=hysae_i,hysae_e,rae,nalp,n_cp,n_tucker,getd,ram,poskhg,reale,hyconve
    dataset=wikipeople_3,jf17k_4,wikipeople_4,jf17k_5

hysae_table4: &costs  # parameters
  - model=hysae_i,hysae_e,hysae_2d,hype,ram,poskhg,hyconve,reale dataset=fb_auto,jf17k,wikipeople

hysae_table5:  # ablations
  - model=hysae_i,hysae_e dataset=fb_auto,jf17k,wikipeople
  - model=hysae_i,hysae_e model.positions=false dataset=fb_auto,jf17k,wikipeople
  - model=hysae_i model.cube=false dataset=fb_auto,jf17k,wikipeople
  - model=hysae_e model.weights=[0,1],[1,0] dataset=fb_auto,jf17k,wikipeople

hysae_table6: &arities  # figures by arity
  - model=hysae_i,hysae_e,ram,poskhg,hyconve dataset=fb_auto,jf17k,wikipeople

hysae_figure3: *arities
hysae_figure4: *costs  # time, memory and training curves

hysae_figure5:  # sensitivity, on the validation facts
  - model=hysae_i model.dim=100,200,400,600,800 dataset=fb_auto,jf17k_4 test=false
  - model=hysae_i model.kernels=[1],[2],[3],[4],[5],[6],[7] dataset=fb_auto,jf17k_4 test=false
  - model=hysae_i model.kernels=[3] model.dilations=[1],[2],[3],[4],[5] dataset=fb_auto,jf17k_4 test=false
  - model=hysae_i recipe.batch_size=64,128,256,384,512 dataset=fb_auto,jf17k_4 test=false

hysae_figure6:  # training curves
  - model=hysae_i,hysae_e,hysae_2d,ram,poskhg,hyconve dataset=fb_auto,jf17k,wikipeople

metanir_table2: &inductive  # entity prediction
  - model=metanir,ingram,neuinfer,hinge,stare,gran,hahe,shrinke,hyconve,maker dataset=jf_ext,wiki_ext,wd_ext

metanir_table3:  # by what is unseen
  - model=metanir,ingram,shrinke,hyconve dataset=wd_ext

metanir_table4: &ablations
  - model=metanir dataset=jf_ext,wiki_ext,wd_ext
  - model=metanir tasks.hidden=[0,0] dataset=jf_ext,wiki_ext,wd_ext
  - model=metanir model.role_features=false dataset=jf_ext,wiki_ext,wd_ext
  - model=metanir model.entity_features=false dataset=jf_ext,wiki_ext,wd_ext
  - model=metanir model.graph_layers=0 dataset=jf_ext,wiki_ext,wd_ext

metanir_table5:  # unseen roles that lie near seen ones
  - model=metanir dataset=wd_ext

metanir_table7: *inductive  # role prediction
metanir_table8: *ablations  # of role prediction

metanir_figure3:  # maps of the entities' vectors
  - model=metanir,ingram dataset=wd_ext

metanir_figure4:  # sensitivity, on the validation facts
  - model=metanir model.dim=64,128,256,512,1024 dataset=wd_ext test=false
  - model=metanir model.graph_layers=1,2,3,4 dataset=wd_ext test=false
