* Case (c) of dos Reis & Yang (2013), table 6 and figure 11: the root's calibration is too young.
* The true ages are 2 and 1. There are no sequences: `softclock infinite-sites` reads FixedDsClock1.txt.

       seed = 1
   treefile = uniform-c.tree
      clock = 1
    BDparas = 1 1 0 C
rgene_gamma = 1 1
