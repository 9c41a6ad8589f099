* Six primates, two loci: 8,000 first and second codon positions, and 4,000 third positions.
* The sequences are simulated, and the bounds are for practice: do not cite these dates.

        seed = 1
     seqfile = ../data/primates.phy
    treefile = ../data/primates.tree
calibrations = ../data/primates.csv
    timeunit = 100 Myr    * the table is in Ma; rates are per 100 Myr
       ndata = 2

     usedata = 1          * 0: the prior; 1: exact likelihood; 2: approximate likelihood
       clock = 1          * 1: strict; 2: independent rates; 3: correlated rates
       model = 4          * HKY85
       alpha = 0.5        * above 0: rates vary among sites
       ncatG = 5

     BDparas = 1 1 0 C    * birth, death, sampling: ages are uniform, given the calibrations
 rgene_gamma = 2 40 1     * mean 0.05 substitutions per site per 100 Myr
sigma2_gamma = 1 10 1     * for clocks 2 and 3
 kappa_gamma = 2 0.4
 alpha_gamma = 2 5
